//! `deploy/nginx.conf`, with real nginx in front of three replicas.

mod common;

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use common::*;
use serde_json::Value;

const CLIENT_COUNT: usize = 12;
const IMAGES_PER_CLIENT: usize = 12;

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Starts nginx with its configuration and temporary directories in `directory`, and returns it with its URL.
fn start_nginx(directory: &TempDirectory, replicas: &[Server]) -> (Nginx, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut config = std::fs::read_to_string(get_project_root().join("deploy/nginx.conf")).unwrap();
    config =
        config.replace("listen 8080", &format!("listen {address}")).replace("/tmp/", &directory.path(""));
    for (replica, port) in replicas.iter().zip(8081..) {
        let replica_address = replica.url.trim_start_matches("http://");
        config = config.replace(&format!("127.0.0.1:{port};"), &format!("{replica_address};"));
    }
    let config_path = directory.write("nginx.conf", config);
    let flags = ["-c", &config_path, "-e", "stderr", "-g", "daemon off; master_process off;"];
    let search_path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let mut nginx = Nginx(
        Command::new("nginx")
            .env("PATH", search_path)
            .args(flags)
            .spawn()
            .expect("`./run test` installs nginx"),
    );
    while TcpStream::connect(address).is_err() {
        assert!(nginx.0.try_wait().unwrap().is_none());
    }
    // Without these directories, nginx fails any request that it would buffer on disk.
    for name in ["nginx-body", "nginx-proxy"] {
        std::fs::remove_dir(directory.path(name)).unwrap();
    }
    (nginx, format!("http://{address}"))
}

fn start_client(url: &str) -> Child {
    let args =
        [&["predict", "--model=pneumonia-28", "--age=3", "--server", url][..], &[SAMPLE; IMAGES_PER_CLIENT]]
            .concat();
    build_command(&args).stdout(Stdio::piped()).spawn().unwrap()
}

fn get_key_set_count(replica: &Server) -> usize {
    replica
        .fetch_metrics()
        .lines()
        .find_map(|line| line.strip_prefix("veilray_key_sets "))
        .unwrap()
        .parse()
        .unwrap()
}

#[test]
fn clients_get_correct_answers_when_a_replica_is_killed_under_load() {
    let directory = TempDirectory::new();
    let mut replicas: Vec<_> =
        (0..3).map(|_| Server::start(&["--only", "pneumonia-28", "--trusted-proxy", "127.0.0.1"])).collect();
    let (_nginx, url) = start_nginx(&directory, &replicas);
    let mut clients: Vec<_> = (0..CLIENT_COUNT).map(|_| start_client(&url)).collect();
    let mut outputs: Vec<_> = clients
        .iter_mut()
        .map(|client| BufReader::new(client.stdout.take().unwrap()).lines().peekable())
        .collect();

    // After the first result, kill the replica that holds the most key sets.
    outputs[0].peek();
    replicas.sort_by_cached_key(get_key_set_count);
    assert!(get_key_set_count(&replicas[2]) > 0);
    replicas.pop();

    let expected = run_successfully(&["predict", SAMPLE, "--model=pneumonia-28", "--age=3", "--plain"]);
    let results: Vec<Value> =
        outputs.into_iter().flatten().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    assert!(clients.iter_mut().all(|client| client.wait().unwrap().success()), "{results:?}");
    assert_eq!(results.len(), CLIENT_COUNT * IMAGES_PER_CLIENT);
    for result in &results {
        assert_logits_match(&result["logits"], &expected["logits"]);
    }
}
