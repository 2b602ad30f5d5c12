AWSTemplateFormatVersion: "2010-09-09"
Description: Grows an Auto Scaling group when it has room for fewer tasks than you want.

# There is no policy for scale-in on purpose: Auto Scaling would pick the instance, busy or not.
# To have instances removed too, tag the group aot_scaling=in, with an aot_headroom of at least the parameter Headroom.

Parameters:
  ClusterName:
    Type: String
    Description: The cluster's name, not its ARN.
  GroupName:
    Type: String
    Description: An Auto Scaling group tagged aot_schedulable=yes and cluster_name.
  Headroom:
    Type: Number
    Default: 4
    MinValue: 1
    Description: Grow while fewer tasks than this would fit.
  BootSeconds:
    Type: Number
    Default: 300
    MinValue: 60
    Description: From a launch until the metric shows it. Too short, and the same shortage is bought twice.
  MetricNamespace:
    Type: String
    Default: ECS/Headroom
    Description: As set on the ecs-headroom stack.

Resources:
  Grow:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: !Ref GroupName
      PolicyType: StepScaling
      AdjustmentType: ChangeInCapacity
      MetricAggregationType: Minimum
      EstimatedInstanceWarmup: !Ref BootSeconds
      # Bounds are distances from the threshold: one instance when one or two tasks short, two beyond that.
      StepAdjustments:
        - {MetricIntervalLowerBound: -3, MetricIntervalUpperBound: 0, ScalingAdjustment: 1}
        - {MetricIntervalUpperBound: -3, ScalingAdjustment: 2}

  LowHeadroom:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub ${GroupName} has room for fewer than ${Headroom} more tasks.
      Namespace: !Ref MetricNamespace
      MetricName: SchedulableContainers
      # The group's own series: the cluster's may be low for a task that only another group can run.
      Dimensions:
        - {Name: ClusterName, Value: !Ref ClusterName}
        - {Name: AutoScalingGroupName, Value: !Ref GroupName}
      Statistic: Minimum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: !Ref Headroom
      # No count is not a count of 0.
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Grow]
