AWSTemplateFormatVersion: "2010-09-09"
Description: Grows an Auto Scaling group to the size that ecs-headroom works out, while the function itself stays read-only.

# The group's aot_headroom tag sets the room to keep.
# To have instances removed too, tag the group aot_scaling=in and deploy the function with AllowScaling=true.

Parameters:
  ClusterName:
    Type: String
    Description: The cluster's name, not its ARN.
  GroupName:
    Type: String
    Description: An Auto Scaling group tagged aot_schedulable=yes and cluster_name.
  BootSeconds:
    Type: Number
    Default: 300
    MinValue: 60
    Description: From a launch until the instance has joined the cluster.
  MetricNamespace:
    Type: String
    Default: ECS/Headroom
    Description: As set on the ecs-headroom stack.

Resources:
  Track:
    Type: AWS::AutoScaling::ScalingPolicy
    Properties:
      AutoScalingGroupName: !Ref GroupName
      PolicyType: TargetTrackingScaling
      EstimatedInstanceWarmup: !Ref BootSeconds
      TargetTrackingConfiguration:
        TargetValue: 100
        # Its scale-in would lower desired capacity and let Auto Scaling pick the instance, busy or not.
        DisableScaleIn: true
        CustomizedMetricSpecification:
          Namespace: !Ref MetricNamespace
          MetricName: CapacityNeededPercent
          Dimensions:
            - {Name: ClusterName, Value: !Ref ClusterName}
            - {Name: AutoScalingGroupName, Value: !Ref GroupName}
          Statistic: Average
