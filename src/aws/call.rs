//! Every AWS call that we make: its IAM action, its rate bucket, and whether it may be sent twice.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    DescribeAutoScalingGroups,
    DescribeAutoScalingInstances,
    DescribeWarmPool,
    DescribePolicies,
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
    UpdateContainerInstancesState,
    PutAttributes,
    DeleteAttributes,
    PutMetricData,
    GetMetricData,
}

/// One of ECS's rate limits, each shared by the whole account and Region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucket {
    TasksAndInstances,
    Services,
    Definitions,
    Clusters,
    Providers,
    Writes,
}

impl Bucket {
    pub const ALL: [Self; 6] =
        [Self::TasksAndInstances, Self::Services, Self::Definitions, Self::Clusters, Self::Providers, Self::Writes];

    /// How many calls ECS takes at once after a quiet spell.
    pub fn burst(self) -> u32 {
        match self {
            Self::TasksAndInstances | Self::Services | Self::Writes => 100,
            Self::Definitions | Self::Clusters | Self::Providers => 50,
        }
    }
}

impl Call {
    pub fn bucket(self) -> Option<Bucket> {
        use Call::*;
        match self {
            ListContainerInstances | DescribeContainerInstances | ListTasks | DescribeTasks => {
                Some(Bucket::TasksAndInstances)
            }
            ListServices | DescribeServices => Some(Bucket::Services),
            DescribeTaskDefinition => Some(Bucket::Definitions),
            ListClusters => Some(Bucket::Clusters),
            DescribeCapacityProviders => Some(Bucket::Providers),
            UpdateContainerInstancesState | PutAttributes | DeleteAttributes => Some(Bucket::Writes),
            _ => None,
        }
    }

    /// Whether it may be sent again without a fresh look. A repeated resize could undo someone else's, and a
    /// repeated termination could lower desired capacity twice.
    pub fn may_repeat(self) -> bool {
        !matches!(self, Self::SetDesiredCapacity | Self::TerminateInstanceInAutoScalingGroup)
    }

    pub fn iam_action(self) -> String {
        let service = match self {
            Self::PutMetricData | Self::GetMetricData => "cloudwatch",
            _ if self.bucket().is_some() => "ecs",
            _ => "autoscaling",
        };
        format!("{service}:{self}")
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
