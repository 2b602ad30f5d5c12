# Grows an Auto Scaling group when it has room for fewer tasks than you want: step-scaling.yaml, as a module.
#
# There is no policy for scale-in on purpose: Auto Scaling would pick the instance, busy or not.
# On the group itself, set lifecycle { ignore_changes = [desired_capacity] }, or the next apply undoes the growth.

terraform {
  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = ">= 5.0"
    }
  }
}

variable "cluster_name" {
  type        = string
  description = "The cluster's name, not its ARN."
}

variable "group_name" {
  type        = string
  description = "An Auto Scaling group tagged aot_schedulable=yes and cluster_name."
}

variable "headroom" {
  type        = number
  default     = 4
  description = "Grow while fewer tasks than this would fit."
}

variable "boot_seconds" {
  type        = number
  default     = 300
  description = "From a launch until the metric shows it. Too short, and the same shortage is bought twice."
}

variable "metric_namespace" {
  type        = string
  default     = "ECS/Headroom"
  description = "As set on the ecs-headroom stack."
}

resource "aws_autoscaling_policy" "grow" {
  name                      = "grow-on-low-headroom"
  autoscaling_group_name    = var.group_name
  policy_type               = "StepScaling"
  adjustment_type           = "ChangeInCapacity"
  metric_aggregation_type   = "Minimum"
  estimated_instance_warmup = var.boot_seconds

  # Bounds are distances from the threshold: one instance when one or two tasks short, two beyond that.
  step_adjustment {
    metric_interval_lower_bound = -3
    metric_interval_upper_bound = 0
    scaling_adjustment          = 1
  }

  step_adjustment {
    metric_interval_upper_bound = -3
    scaling_adjustment          = 2
  }
}

resource "aws_cloudwatch_metric_alarm" "low_headroom" {
  alarm_name        = "${var.group_name}-low-headroom"
  alarm_description = "${var.group_name} has room for fewer than ${var.headroom} more tasks."
  namespace         = var.metric_namespace
  metric_name       = "SchedulableContainers"

  # The group's own series: the cluster's may be low for a task that only another group can run.
  dimensions = {
    ClusterName          = var.cluster_name
    AutoScalingGroupName = var.group_name
  }

  statistic           = "Minimum"
  period              = 60
  evaluation_periods  = 1
  comparison_operator = "LessThanThreshold"
  threshold           = var.headroom

  # No count is not a count of 0.
  treat_missing_data = "notBreaching"
  alarm_actions      = [aws_autoscaling_policy.grow.arn]
}
