//! The seam between us and AWS: one method for each call, one attempt each, in our own types.

use async_trait::async_trait;
use jiff::Timestamp;

use crate::cluster::model::{
    Activity, Definition, Ec2Instance, Group, Instance, Offer, Outsider, Service, SpotPrice, Status, SubnetRoom, Task,
    TemplateVersion,
};

pub use crate::room::metrics::Point;

pub type Answer<T> = Result<T, Fault>;

/// Why one attempt failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Throttled,
    /// A 5xx, a dropped connection or no answer in time. The call may have taken effect.
    Transient,
    Denied,
    Credentials,
    UnknownCluster,
    UnknownDefinition,
    OutOfTime,
    /// Anything else that trying again would not change.
    Refused,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub enum GroupFilter<'a> {
    /// Those with an `aot_schedulable` tag, whatever its value.
    Tagged,
    /// At most 100.
    Named(&'a [String]),
}

#[derive(Clone, Copy, Debug)]
pub enum TaskFilter<'a> {
    /// All that ECS wants running.
    Running,
    /// Those that ECS wants running on one container instance.
    RunningOn(&'a str),
    /// All that are stopping or stopped lately.
    Ending,
    /// The same on one container instance.
    EndingOn(&'a str),
}

/// A capacity provider that is backed by an Auto Scaling group.
#[derive(Clone, Debug)]
pub struct Provider {
    pub name: String,
    pub group: String,
    pub managed_scaling: bool,
    /// Its `targetCapacity`.
    pub target: u32,
    /// Its `managedTerminationProtection` is disabled.
    pub never_unprotects: bool,
}

/// A service as it was just read. Only its ARN can be tagged.
#[derive(Clone, Debug)]
pub struct FreshService {
    pub arn: String,
    pub service: Service,
}

/// An enabled scaling policy.
#[derive(Clone, Debug)]
pub struct Policy {
    pub group: String,
    pub name: String,
    /// It can lower desired capacity.
    pub scales_in: bool,
}

/// One series to read from CloudWatch.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricQuery {
    pub namespace: String,
    pub name: &'static str,
    pub dimensions: Vec<(&'static str, String)>,
    pub period_seconds: u32,
    pub statistic: &'static str,
}

impl MetricQuery {
    /// One of a cluster's series.
    pub fn by_minute(namespace: &str, name: &'static str, cluster: &str, statistic: &'static str) -> Self {
        let dimensions = vec![("ClusterName", cluster.to_owned())];
        Self { namespace: namespace.to_owned(), name, dimensions, period_seconds: 60, statistic }
    }

    pub fn every(self, period_seconds: u32) -> Self {
        Self { period_seconds, ..self }
    }

    pub fn of(mut self, dimension: &'static str, value: &str) -> Self {
        self.dimensions.push((dimension, value.to_owned()));
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SpotQuery<'a> {
    pub types: &'a [String],
    pub windows: bool,
    pub since: Timestamp,
}

/// In any order.
pub type Readings = Vec<(Timestamp, f64)>;

/// A query's place among those that were sent, and the part of its points that one page holds.
pub type MetricPoints = (usize, Readings);

/// Lists give short ids and names, never ARNs. Describes leave out what has vanished.
#[async_trait(?Send)]
pub trait Cloud {
    async fn groups(&self, filter: GroupFilter<'_>, token: Option<String>) -> Answer<Page<Group>>;
    /// By EC2 id, at most 50.
    async fn group_instances(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, Outsider)>>;
    async fn warm_pool(&self, group: &str, token: Option<String>) -> Answer<Page<(String, Outsider)>>;
    /// Of one group, or of all.
    async fn policies(&self, group: Option<&str>, token: Option<String>) -> Answer<Page<Policy>>;
    /// The names of a group's scheduled actions that set desired capacity.
    async fn scheduled_resizes(&self, group: &str, token: Option<String>) -> Answer<Page<String>>;
    /// Those in progress first, however old, and then the newest first.
    async fn activities(&self, group: &str, token: Option<String>) -> Answer<Page<Activity>>;
    /// For each instance refresh, newest first, whether it is under way.
    async fn refreshes(&self, group: &str, token: Option<String>) -> Answer<Page<bool>>;
    async fn set_desired(&self, group: &str, desired: u32) -> Answer<()>;
    /// With `shrink` it lowers desired capacity by one as well.
    async fn terminate(&self, ec2_id: &str, shrink: bool) -> Answer<()>;
    async fn put_tags(&self, group: &str, tags: &[(String, String)]) -> Answer<()>;
    async fn delete_tags(&self, group: &str, keys: &[String]) -> Answer<()>;

    async fn list_clusters(&self, token: Option<String>) -> Answer<Page<String>>;
    async fn list_instances(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>>;
    async fn instances(&self, cluster: &str, ids: &[String]) -> Answer<Vec<Instance>>;
    async fn list_tasks(&self, cluster: &str, filter: TaskFilter<'_>, token: Option<String>) -> Answer<Page<String>>;
    async fn tasks(&self, cluster: &str, ids: &[String]) -> Answer<Vec<Task>>;
    /// The ids of those that are protected from scale-in.
    async fn protected_tasks(&self, cluster: &str, ids: &[String]) -> Answer<Vec<String>>;
    async fn list_services(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>>;
    /// With their tags.
    async fn services(&self, cluster: &str, names: &[String]) -> Answer<Vec<FreshService>>;
    async fn definition(&self, name: &str) -> Answer<Definition>;
    /// Of one cluster, or of all.
    async fn providers(&self, cluster: Option<&str>, token: Option<String>) -> Answer<Page<Provider>>;
    /// The names of a cluster's providers of Managed Instances.
    async fn managed_providers(&self, cluster: &str, token: Option<String>) -> Answer<Page<String>>;
    /// Gives the instance's `version` once the change is made.
    async fn set_status(&self, cluster: &str, instance: &str, status: Status) -> Answer<i64>;
    /// Sets one attribute on up to ten instances, given as (id, value).
    async fn put_attribute(&self, cluster: &str, name: &str, values: &[(String, String)]) -> Answer<()>;
    /// Deletes one attribute from up to ten instances.
    async fn delete_attribute(&self, cluster: &str, name: &str, instances: &[String]) -> Answer<()>;

    /// By id, at most 200.
    async fn subnets(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, SubnetRoom)>>;

    /// By id, at most 200.
    async fn ec2_instances(&self, ids: &[String], token: Option<String>) -> Answer<Page<(String, Ec2Instance)>>;
    /// With `resolve_image`, an AMI that an SSM parameter names is looked up.
    async fn template_version(&self, id: &str, version: &str, resolve_image: bool) -> Answer<Option<TemplateVersion>>;
    /// With the prices that were in force at `since`.
    async fn spot_prices(&self, asked: SpotQuery<'_>, token: Option<String>) -> Answer<Page<SpotPrice>>;
    /// The Region's instance types, for Linux or for Windows.
    async fn offers(&self, windows: bool, token: Option<String>) -> Answer<Page<Offer>>;

    /// Empty for one that is not text.
    async fn secret(&self, arn: &str) -> Answer<String>;

    async fn set_desired_count(&self, cluster: &str, service: &str, desired: u32) -> Answer<()>;
    async fn tag_service(&self, arn: &str, key: &str, value: &str) -> Answer<()>;
    async fn untag_service(&self, arn: &str, key: &str) -> Answer<()>;
    /// Those of at most 50 ids, `service/CLUSTER/NAME`, that Application Auto Scaling has a target for.
    async fn scalable_targets(&self, ids: &[String], token: Option<String>) -> Answer<Page<String>>;

    async fn put_metrics(&self, namespace: &str, at: Timestamp, data: &[Point]) -> Answer<()>;
    /// At most 500 queries. It fails if any of them does.
    async fn metric_data(
        &self,
        queries: &[MetricQuery],
        span: (Timestamp, Timestamp),
        token: Option<String>,
    ) -> Answer<Page<MetricPoints>>;
}
