//! Every AWS call that we make: its IAM action, its rate bucket, and whether it may be sent twice.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    DescribeAutoScalingGroups,
    DescribeAutoScalingInstances,
    DescribeWarmPool,
    DescribePolicies,
    DescribeScheduledActions,
    DescribeScalingActivities,
    DescribeInstanceRefreshes,
    SetDesiredCapacity,
    TerminateInstanceInAutoScalingGroup,
    CreateOrUpdateTags,
    DeleteTags,
    ListClusters,
    ListContainerInstances,
    DescribeContainerInstances,
    ListTasks,
    DescribeTasks,
    ListServices,
    DescribeServices,
    DescribeTaskDefinition,
    DescribeCapacityProviders,
    GetTaskProtection,
    UpdateContainerInstancesState,
    PutAttributes,
    DeleteAttributes,
    UpdateService,
    TagResource,
    UntagResource,
    DescribeScalableTargets,
    PutMetricData,
    GetMetricData,
    GetSecretValue,
    DescribeSubnets,
    DescribeInstances,
    DescribeLaunchTemplateVersions,
    DescribeSpotPriceHistory,
    GetProducts,
}

/// One of AWS's rate limits, each shared by the whole account and Region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bucket {
    TasksAndInstances,
    Services,
    Definitions,
    Clusters,
    Providers,
    Writes,
    ServiceWrites,
    ServiceTags,
    Protection,
    AutoScaling,
    Ec2,
}

/// How many calls each takes at once after a quiet spell, and how many a second after that. Auto Scaling's figures are
/// not published, and are our own choice.
pub const LIMITS: [(Bucket, f64, f64); 11] = [
    (Bucket::TasksAndInstances, 100.0, 20.0),
    (Bucket::Services, 100.0, 20.0),
    (Bucket::Definitions, 50.0, 20.0),
    (Bucket::Clusters, 50.0, 20.0),
    (Bucket::Providers, 50.0, 20.0),
    (Bucket::Writes, 100.0, 40.0),
    (Bucket::ServiceWrites, 50.0, 5.0),
    (Bucket::ServiceTags, 20.0, 10.0),
    (Bucket::Protection, 200.0, 80.0),
    (Bucket::AutoScaling, 100.0, 20.0),
    (Bucket::Ec2, 100.0, 20.0),
];

impl Call {
    pub fn bucket(self) -> Option<Bucket> {
        use Call::*;
        match self {
            ListContainerInstances | DescribeContainerInstances | ListTasks | DescribeTasks => {
                Some(Bucket::TasksAndInstances)
            }
            ListServices | DescribeServices => Some(Bucket::Services),
            DescribeTaskDefinition => Some(Bucket::Definitions),
            GetTaskProtection => Some(Bucket::Protection),
            ListClusters => Some(Bucket::Clusters),
            DescribeCapacityProviders => Some(Bucket::Providers),
            UpdateContainerInstancesState | PutAttributes | DeleteAttributes => Some(Bucket::Writes),
            TagResource | UntagResource => Some(Bucket::ServiceTags),
            DescribeSubnets | DescribeInstances | DescribeLaunchTemplateVersions | DescribeSpotPriceHistory => {
                Some(Bucket::Ec2)
            }
            UpdateService => Some(Bucket::ServiceWrites),
            DescribeAutoScalingGroups
            | DescribeAutoScalingInstances
            | DescribeWarmPool
            | DescribePolicies
            | DescribeScheduledActions
            | DescribeScalingActivities
            | DescribeInstanceRefreshes
            | SetDesiredCapacity
            | TerminateInstanceInAutoScalingGroup
            | CreateOrUpdateTags
            | DeleteTags => Some(Bucket::AutoScaling),
            PutMetricData | GetMetricData | GetSecretValue | DescribeScalableTargets | GetProducts => None,
        }
    }

    /// Whether it may be sent again without a fresh look. A repeated resize could undo someone else's, and a
    /// repeated termination could lower desired capacity twice.
    pub fn may_repeat(self) -> bool {
        !matches!(self, Self::SetDesiredCapacity | Self::TerminateInstanceInAutoScalingGroup | Self::UpdateService)
    }

    /// Whether it changes anything but metrics.
    pub fn is_write(self) -> bool {
        matches!(self.bucket(), Some(Bucket::Writes | Bucket::ServiceWrites | Bucket::ServiceTags))
            || matches!(self, Self::CreateOrUpdateTags | Self::DeleteTags)
            || !self.may_repeat()
    }

    /// As IAM spells it.
    pub fn service(self) -> &'static str {
        match self.bucket() {
            None if self == Self::GetSecretValue => "secretsmanager",
            None if self == Self::DescribeScalableTargets => "application-autoscaling",
            None if self == Self::GetProducts => "pricing",
            None => "cloudwatch",
            Some(Bucket::AutoScaling) => "autoscaling",
            Some(Bucket::Ec2) => "ec2",
            Some(_) => "ecs",
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
