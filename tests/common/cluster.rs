//! A throwaway kube-apiserver on loopback.
#![allow(dead_code, reason = "each test binary uses only some of these")]

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::common::{Run, Sandbox};

pub struct Cluster {
    pub folder: Sandbox,
    port: u16,
    processes: Vec<Child>,
}

impl Cluster {
    pub fn start() -> Cluster {
        Cluster::with_flags("")
    }

    pub fn with_flags(flags: &str) -> Cluster {
        let folder = Sandbox::with(&[("tokens.csv", "test,admin,admin,system:masters\n")]);
        let [client, peer, port] =
            [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|it| it.local_addr().unwrap().port());
        let command = |line: &str| {
            let mut words = line.split_whitespace();
            let mut command = Command::new(words.next().unwrap());
            command.args(words).current_dir(folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
            command
        };
        assert!(command("openssl genrsa -out accounts.key 2048").status().unwrap().success());
        let store = format!("http://127.0.0.1:{client}");
        let etcd = format!(
            "etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls http://127.0.0.1:{peer}"
        );
        let server = format!(
            "kube-apiserver --etcd-servers={store} --cert-dir=certificates --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --secure-port={port} --endpoint-reconciler-type=none --token-auth-file=tokens.csv --service-account-issuer=test \
             --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
             --disable-admission-plugins=ServiceAccount --allow-privileged {flags}"
        );
        let processes = [etcd, server].iter().map(|line| command(line).spawn().unwrap()).collect();
        let cluster = Cluster { folder, port, processes };
        cluster.wait_until(|| cluster.kubectl(&["get", "namespace", "default"], "").code == 0);
        cluster
    }

    /// Runs one controller of kube-controller-manager.
    pub fn start_controller(&mut self, name: &str) {
        let cluster =
            format!("{{server: 'https://127.0.0.1:{}', certificate-authority: certificates/apiserver.crt}}", self.port);
        let entries =
            format!("clusters: [{{name: a, cluster: {cluster}}}]\nusers: [{{name: a, user: {{token: test}}}}]");
        let context = "contexts: [{name: a, context: {cluster: a, user: a}}]\ncurrent-context: a";
        self.folder.write("kubeconfig", format!("apiVersion: v1\nkind: Config\n{entries}\n{context}\n"));
        let mut command = Command::new("kube-controller-manager");
        command.args([
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            &format!("--controllers={name}"),
        ]);
        self.processes
            .push(command.current_dir(self.folder.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    }

    pub fn wait_until(&self, is_ready: impl Fn() -> bool) {
        let mut attempts = (0..240).inspect(|_| std::thread::sleep(Duration::from_millis(250)));
        assert!(attempts.any(|_| is_ready()), "the API server did not get there");
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Run {
        let mut command = Command::new("kubectl");
        command.args([&format!("--server=https://127.0.0.1:{}", self.port), "--token=test", "--cache-dir=cache"]);
        command.args(["--certificate-authority=certificates/apiserver.crt"]).env("KUBECONFIG", "none");
        Run::of(command.args(arguments).current_dir(self.folder.path()), input.as_bytes())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
