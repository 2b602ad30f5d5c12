//! The real handler and the real SDK clients, pointed at a stand-in.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ecs::config::{Credentials, SharedCredentialsProvider};
use ecs_headroom::testing::{Engine, Job, Sdk, Variables, on_a_thread};
use serde_json::{Value, json};

use crate::fakes::standin::*;

/// Built by hand, so that nothing is read from the developer's environment.
pub fn sdk_config(aws: &StandIn) -> SdkConfig {
    let credentials = Credentials::new("testing", "testing", None, None, "tests");
    SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(REGION))
        .endpoint_url(aws.url())
        .retry_config(aws_config::retry::RetryConfig::disabled())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .build()
}

/// One warm function in front of one account.
pub struct Lambda {
    pub aws: StandIn,
    pub timeout: Duration,
    handler: Engine,
    runtime: tokio::runtime::Runtime,
}

impl Lambda {
    pub fn new(account: Account) -> Self {
        Self::with(account, &[])
    }

    /// Unless `variables` say otherwise, calls are not paced.
    pub fn with(account: Account, variables: &[(&str, &str)]) -> Self {
        Self::with_spawn(account, variables, on_a_thread)
    }

    /// `spawn` starts the counting or planning of the named cluster.
    pub fn with_spawn(
        account: Account,
        variables: &[(&str, &str)],
        spawn: impl Fn(&str, Job) -> std::io::Result<()> + 'static,
    ) -> Self {
        let aws = StandIn::start(account);
        let set = [variables, &[("ECS_CALLS_PER_SECOND", "100000")]].concat();
        let variables = Variables::read(|name| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into()));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let engine = Engine::new(Rc::new(Sdk::new(&sdk_config(&aws))), variables.unwrap(), Rc::new(aws.clock()));
        let handler = engine.with_spawn(Rc::new(spawn));
        Self { aws, timeout: Duration::from_secs(120), handler, runtime }
    }

    pub fn pass(&mut self) -> Outcome {
        self.send(json!({}))
    }

    pub fn send(&mut self, event: Value) -> Outcome {
        let handling = async { tokio::time::timeout(self.timeout, self.handler.handle(event, self.timeout)).await };
        let result = self.runtime.block_on(handling).expect("the handler ends before Lambda would end it");
        Outcome::take(result.map_err(|failure| failure.to_string()), &mut self.aws.account())
    }
}

/// A cold pass that must succeed, be repeated exactly by a warm one, and write nothing but metrics.
#[track_caller]
pub fn measure(account: Account) -> Outcome {
    let mut lambda = Lambda::new(account);
    let (cold, warm) = (lambda.pass(), lambda.pass());
    assert_eq!(cold.failed_clusters(), 0, "{}", cold.answer());
    // Clusters are counted at once, and publish in the order in which they finish.
    let [first, second] = [&cold, &warm].map(|outcome| {
        let mut data = outcome.published.clone();
        data.sort_by_key(|datum| datum.dimensions.get("ClusterName").cloned());
        data
    });
    assert_eq!(first, second, "a warm pass differs from a cold one");
    assert_eq!(lambda.aws.account().writes, []);
    cold
}

#[derive(Debug)]
pub struct Outcome {
    pub result: Result<Value, String>,
    pub published: Vec<Datum>,
    pub calls: Vec<Call>,
    pub ec2_ids: BTreeMap<Id, String>,
}

impl Outcome {
    /// Takes the account's log of calls, and what was published, and checks what holds for every invocation.
    pub fn take(result: Result<Value, String>, account: &mut Account) -> Self {
        let records = account.clusters.values().flat_map(|cluster| cluster.instances.values());
        let ec2_ids = records.map(|record| (record.id, record.ec2_id.clone())).collect();
        let (published, calls) = (std::mem::take(&mut account.published), std::mem::take(&mut account.calls));
        let outcome = Self { result, published, calls, ec2_ids };
        outcome.check_manners();
        outcome
    }

    #[track_caller]
    pub fn answer(&self) -> &Value {
        self.result.as_ref().expect("the invocation succeeds")
    }

    #[track_caller]
    pub fn failure(&self) -> &str {
        self.result.as_ref().expect_err("the invocation fails")
    }

    /// The answer or the failure.
    pub fn text(&self) -> String {
        self.result.as_ref().map_or_else(String::clone, Value::to_string)
    }

    #[track_caller]
    pub fn assert_mentions(&self, words: &[&str]) {
        let text = self.text();
        for word in words {
            assert!(text.contains(word), "no {word:?} in {text}");
        }
    }

    /// The series with exactly these dimensions.
    pub fn series(&self, name: &str, dimensions: &[(&str, &str)]) -> Option<u32> {
        let dimensions = dimensions.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let datum = self.published.iter().find(|datum| datum.name == name && datum.dimensions == dimensions)?;
        assert!(datum.value >= 0.0 && datum.value.fract() == 0.0, "{datum:?} is no count");
        Some(datum.value as u32)
    }

    /// A metric of `PROD`.
    #[track_caller]
    pub fn metric(&self, name: &str) -> u32 {
        self.series(name, &[("ClusterName", PROD)]).unwrap_or_else(|| panic!("no {name}: {}", self.text()))
    }

    /// A metric of one of `PROD`'s groups.
    #[track_caller]
    pub fn group_metric(&self, name: &str, group: &str) -> u32 {
        self.series(name, &[("ClusterName", PROD), ("AutoScalingGroupName", group)]).expect("the group's series")
    }

    pub fn count_of(&self, cluster: &str) -> Option<u32> {
        self.series("SchedulableContainers", &[("ClusterName", cluster)])
    }

    #[track_caller]
    pub fn count(&self) -> u32 {
        self.metric("SchedulableContainers")
    }

    #[track_caller]
    pub fn waiting(&self) -> u32 {
        self.metric("WaitingTasks")
    }

    #[track_caller]
    pub fn failed_clusters(&self) -> u32 {
        self.series("FailedClusters", &[("FunctionName", "cli")]).expect("the heartbeat")
    }

    pub fn calls_to(&self, op: Op) -> usize {
        self.calls.iter().filter(|call| call.op == op).count()
    }

    /// How many things the calls of this kind named in all.
    pub fn items_in(&self, op: Op) -> usize {
        self.calls.iter().filter(|call| call.op == op).map(|call| call.items).sum()
    }

    fn check_manners(&self) {
        let broke_a_rule = |call: &&Call| matches!(call.refused, Some(Refusal::Invalid(_)));
        assert!(!self.calls.iter().any(|call| broke_a_rule(&call)), "{:?}", self.calls.iter().find(broke_a_rule));
        assert!(!self.text().contains(SECRET), "a secret is in {}", self.text());
        let mut series = BTreeSet::new();
        for datum in &self.published {
            assert!(series.insert((&datum.name, &datum.dimensions)), "{datum:?} was published twice");
        }
        let clusters = self.result.iter().filter_map(|answer| answer["clusters"].as_array()).flatten();
        for cluster in clusters.filter(|_| !self.published.is_empty()) {
            let published = self.count_of(cluster["name"].as_str().unwrap());
            assert_eq!(json!(published), cluster["schedulable_containers"], "the answer and the metric differ");
        }
    }
}

/// The usual group of `h()`.
pub fn main_group() -> Group {
    Group::new("main", h())
}

/// An account with one group.
pub fn cluster<const N: usize>(group: Group) -> (Account, [Id; N]) {
    let mut account = Account::new();
    let hosts = account.hosts(group);
    (account, hosts)
}

/// Adds a cluster of two `h()` and one task of the service `web`, whose count is 7. Its group is `{name}-hosts`.
pub fn add_cluster_of_seven(account: &mut Account, name: &str) -> [Id; 2] {
    let hosts = account.hosts(Group::new(&format!("{name}-hosts"), h()).in_cluster(name));
    account.serve(Service::new(web()).in_cluster(name), &hosts[..1]);
    hosts
}

pub fn clusters_of_seven(names: &[&str]) -> Account {
    let mut account = Account::new();
    names.iter().for_each(|name| _ = add_cluster_of_seven(&mut account, name));
    account
}

pub fn task(family: &str, cpu: u32, memory: u32) -> Definition {
    Definition::new(family, cpu, memory)
}
