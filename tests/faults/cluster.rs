//! The servers and their database, and the faults that strike them.

use std::time::Duration;

use tokio::time::sleep;

use crate::{ledger::Ledger, support::*};

#[derive(Clone, Copy, Debug)]
pub enum Strike {
    Kill,
    /// SIGTERM.
    Stop,
    BriefFreeze,
    /// Until the node has been taken over.
    LongFreeze,
    SickDestinations,
    FullDisk,
    PostgresCrash,
    Cut,
    Stall,
    LoseAnswers,
}

pub struct Cluster {
    nodes: Vec<(u16, Culvert)>,
    cable: Option<Cable>,
    site: Site,
}

impl Cluster {
    pub async fn start(store: Store, nodes: usize, config: &str) -> Self {
        let mut cluster = Self { nodes: Vec::new(), cable: None, site: Site::new(store, config) };
        if let Some(postgres) = &cluster.site.postgres {
            let cable = cluster.cable.insert(Cable::to(postgres.port).await);
            cluster.site.database = format!("{}?sslmode=disable", Postgres::url_at(cable.port));
        }
        for _ in 0..nodes {
            cluster.start_node(free_port()).await;
        }
        cluster
    }

    async fn start_node(&mut self, port: u16) {
        let mut command = self.site.command_that_survives_a_full_disk();
        command.env("CULVERT_LISTEN", format!("127.0.0.1:{port}"));
        self.nodes.push((port, Culvert::start(command).await.unwrap()));
    }

    pub fn clients(&self) -> Vec<Client> {
        self.nodes.iter().map(|(_, node)| Client::clone(node)).collect()
    }

    pub async fn strike(&mut self, strike: Strike, ledger: &Ledger, random: &mut fastrand::Rng) {
        let victim = random.usize(..self.nodes.len());
        let (node, a_while) = (&self.nodes[victim].1, Duration::from_millis(random.u64(100..900)));
        match strike {
            Strike::Kill | Strike::Stop => {
                let (port, node) = self.nodes.remove(victim);
                if matches!(strike, Strike::Kill) {
                    node.kill().await
                } else {
                    node.stop().await
                }
                self.start_node(port).await;
            }
            Strike::BriefFreeze | Strike::LongFreeze => {
                node.signal(Signal::STOP);
                sleep(if matches!(strike, Strike::LongFreeze) {
                    Duration::from_secs(13)
                } else {
                    a_while
                })
                .await;
                node.signal(Signal::CONT);
            }
            Strike::SickDestinations => {
                ledger.sicken(random, 60);
                sleep(a_while).await;
                ledger.sicken(random, 2);
            }
            Strike::FullDisk =>
            {
                #[cfg(target_os = "linux")]
                for full in [true, false] {
                    node.set_disk_full(full);
                    sleep(a_while).await;
                }
            }
            Strike::PostgresCrash => tokio::task::block_in_place(|| {
                self.site.postgres().crash();
                self.site.postgres().up();
            }),
            Strike::Cut => self.disturb(Fault::Cut, a_while).await,
            Strike::Stall => self.disturb(Fault::Stall, a_while * 9).await,
            Strike::LoseAnswers => self.disturb(Fault::LoseCommitAnswers, a_while).await,
        }
    }

    async fn disturb(&self, fault: Fault, time: Duration) {
        self.cable.as_ref().unwrap().set(fault);
        sleep(time).await;
        self.cable.as_ref().unwrap().set(Fault::None);
    }
}
