//! What this node counts and times, for Prometheus. Labels hold only names from the config.

use prometheus::{Histogram, HistogramOpts, IntCounter, Opts, Registry, core::Collector};

use crate::{
    channel::{DeliveryStatus, Work, time},
    store::lanes::LaneId,
};

const QUICK: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 15.0];
const SLOW: &[f64] = &[0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, 600.0, 3600.0, 28_800.0];

/// One lane's. A channel's own lane counts messages, and a destination's counts sends.
#[derive(Clone)]
pub struct Meters {
    /// Accepted and duplicate, or delivered and failed.
    results: [IntCounter; 2],
    died: IntCounter,
    duration: Histogram,
    latency: Option<Histogram>,
}

impl Meters {
    pub fn new(lane: &LaneId) -> prometheus::Result<Self> {
        let of_channel = |name, help| Opts::new(name, help).const_label("channel", &*lane.channel);
        let of_lane =
            |name, help| of_channel(name, help).const_label("destination", &*lane.destination);
        let timed = |options, buckets: &[f64]| {
            Histogram::with_opts(HistogramOpts::from(options).buckets(buckets.into()))
        };
        let counted = |options: Opts, results: [&str; 2]| {
            let [first, second] =
                results.map(|it| IntCounter::with_opts(options.clone().const_label("result", it)));
            Ok::<_, prometheus::Error>([first?, second?])
        };
        let died = IntCounter::with_opts(of_lane(
            "culvert_dead_letters_total",
            "Failures that became final; with no destination, in processors",
        ))?;
        Ok(match lane.destination.is_empty() {
            true => Self {
                results: counted(
                    of_channel("culvert_received_total", "Messages that were acknowledged"),
                    ["accepted", "duplicate"],
                )?,
                duration: timed(
                    of_channel(
                        "culvert_ack_duration_seconds",
                        "From reading a message to its commit",
                    ),
                    QUICK,
                )?,
                latency: None,
                died,
            },
            false => Self {
                results: counted(
                    of_lane("culvert_sends_total", "Attempts at a destination"),
                    ["delivered", "failed"],
                )?,
                duration: timed(
                    of_lane("culvert_send_duration_seconds", "The time of one attempt"),
                    QUICK,
                )?,
                latency: Some(timed(
                    of_lane(
                        "culvert_delivery_latency_seconds",
                        "From a message's arrival to its delivery",
                    ),
                    SLOW,
                )?),
                died,
            },
        })
    }

    pub fn received(&self, duplicate: bool, seconds: f64) {
        self.results[usize::from(duplicate)].inc();
        self.duration.observe(seconds);
    }

    pub fn sent(&self, work: &Work, seconds: f64) {
        let delivered = work.delivery.status == DeliveryStatus::Delivered;
        self.results[usize::from(!delivered)].inc();
        self.duration.observe(seconds);
        if let Some(latency) = self.latency.as_ref().filter(|_| delivered) {
            latency.observe(
                time::now().duration_since(work.context.message.received_at).as_secs_f64(),
            );
        }
    }

    pub fn died(&self) {
        self.died.inc();
    }

    pub fn register(self, registry: &Registry) -> prometheus::Result<()> {
        let counters = self
            .results
            .into_iter()
            .chain([self.died])
            .map(|it| Box::new(it) as Box<dyn Collector>);
        let histograms =
            self.latency.into_iter().chain([self.duration]).map(|it| Box::new(it) as _);
        counters.chain(histograms).try_for_each(|it| registry.register(it))
    }
}

pub fn commit_times() -> Option<Histogram> {
    Histogram::with_opts(
        HistogramOpts::new("culvert_commit_duration_seconds", "The time of one commit")
            .buckets(QUICK.into()),
    )
    .ok()
}

impl super::Engine {
    pub fn register_meters(&self, registry: &Registry) -> prometheus::Result<()> {
        self.commit_times.iter().try_for_each(|it| registry.register(Box::new(it.clone())))?;
        let routes = self.routes.all();
        routes
            .iter()
            .flat_map(|it| &it.lanes)
            .filter_map(|it| it.meters.clone())
            .try_for_each(|it| it.register(registry))
    }
}
