use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    /// Closes every connection, and each new one.
    Cut,
    /// Holds all bytes, in both directions, and passes them on once it is mended.
    Stall,
    /// Holds each request for about a millisecond.
    Delay,
    /// Passes requests on, and closes the connection in place of an answer that reports a commit.
    LoseCommitAnswers,
}

/// A TCP proxy in front of Postgres or a broker.
pub struct Cable {
    pub port: u16,
    fault: watch::Sender<Fault>,
    lost: watch::Sender<usize>,
}

impl Cable {
    pub async fn to(port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (fault, lost) = (watch::Sender::new(Fault::None), watch::Sender::new(0));
        let cable = Self {
            port: listener.local_addr().unwrap().port(),
            fault: fault.clone(),
            lost: lost.clone(),
        };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, port, fault.subscribe(), lost.clone()));
            }
        });
        cable
    }

    pub fn set(&self, fault: Fault) {
        self.fault.send_replace(fault);
    }

    pub fn answers_lost(&self) -> usize {
        *self.lost.borrow()
    }
}

async fn carry(
    mut client: TcpStream,
    port: u16,
    mut fault: watch::Receiver<Fault>,
    lost: watch::Sender<usize>,
) -> Option<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
    client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
    let (mut request, mut answer) = (vec![0; 64 << 10], vec![0; 64 << 10]);
    loop {
        let (length, is_answer) = tokio::select! {
            read = client.read(&mut request) => (read.ok()?, false),
            read = server.read(&mut answer) => (read.ok()?, true),
            _ = fault.wait_for(|it| *it == Fault::Cut) => return None,
        };
        let now = *fault.wait_for(|it| *it != Fault::Stall).await.ok()?;
        if length == 0 || now == Fault::Cut {
            return None;
        }
        if !is_answer {
            if now == Fault::Delay {
                tokio::task::spawn_blocking(|| {
                    std::thread::sleep(std::time::Duration::from_millis(1))
                })
                .await
                .ok()?;
            }
            server.write_all(&request[..length]).await.ok()?;
            continue;
        }
        // The journal's single statement ends in a SELECT of no columns, and its transactions in COMMIT.
        let holds = |mark: &[u8]| answer[..length].windows(mark.len()).any(|window| window == mark);
        if now == Fault::LoseCommitAnswers
            && (holds(b"D\0\0\0\x06\0\0C") || holds(b"COMMIT\0") && fastrand::bool())
        {
            lost.send_modify(|lost| *lost += 1);
            return None;
        }
        client.write_all(&answer[..length]).await.ok()?;
    }
}
