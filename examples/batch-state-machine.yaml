AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  A Step Functions batch that reserves room with ecs-headroom, runs as many tasks as fit, aggregates, and releases.
  Start it with {"count": 200}, up to 1000.

Parameters:
  ClusterName:
    Type: String
    Description: The cluster's name, not its ARN.
  TaskFamily:
    Type: String
    Description: The task definition to run. For awsvpc tasks, add a NetworkConfiguration to both runTask states.
  ContainerName:
    Type: String
    Description: The container that is told STEP, SHARD and SHARDS.
  TaskRolePrefix:
    Type: String
    MinLength: 1
    Description: How the names of the definition's task role and execution role begin.
  HeadroomFunction:
    Type: String
    Default: ecs-headroom
    Description: The FunctionName output of the ecs-headroom stack.

Resources:
  Batch:
    Type: AWS::StepFunctions::StateMachine
    Properties:
      StateMachineName: !Ref AWS::StackName
      RoleArn: !GetAtt Role.Arn
      DefinitionSubstitutions:
        Function: !Ref HeadroomFunction
        Cluster: !Ref ClusterName
        Family: !Ref TaskFamily
        Container: !Ref ContainerName
      Definition:
        StartAt: Begin
        States:
          Begin:
            Type: Pass
            Parameters:
              # One id per execution, whatever characters its name has.
              id.$: States.Hash($$.Execution.Id, 'MD5')
              count.$: $.count
              polls: {done: 0}
            Next: Work

          # One branch, so that a single Catch covers all that can fail.
          Work:
            Type: Parallel
            ResultPath: null
            Catch: [{ErrorEquals: [States.ALL], ResultPath: $.failure, Next: Release}]
            Next: Release
            Branches:
              - StartAt: Reserve
                States:
                  Reserve:
                    Type: Task
                    Resource: arn:aws:states:::lambda:invoke
                    Parameters:
                      FunctionName: ${Function}
                      Payload: {action: reserve, cluster: "${Cluster}", task: "${Family}", count.$: $.count, id.$: $.id}
                    ResultSelector:
                      ready.$: $.Payload.ready
                      fits.$: $.Payload.fits
                      blocked.$: $.Payload.blocked
                      coming.$: $.Payload.coming
                    ResultPath: $.room
                    # With a reserved concurrency of 1, the function is throttled whenever a pass is running.
                    Retry:
                      - ErrorEquals: [Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.SdkClientException]
                        IntervalSeconds: 2
                        MaxAttempts: 12
                        MaxDelaySeconds: 30
                        JitterStrategy: FULL
                      # The function's own error for a call to AWS that failed. Its BadEvent would never mend.
                      - {ErrorEquals: [Failed], IntervalSeconds: 15, MaxAttempts: 2}
                    Next: Is more coming?

                  Is more coming?:
                    Type: Choice
                    Choices:
                      - And:
                          - {Variable: $.room.ready, BooleanEquals: false}
                          # A batch that cannot have all its room still waits for the part that is on its way.
                          - Or: [{Variable: $.room.blocked, IsNull: true}, {Variable: $.room.coming, NumericGreaterThan: 0}]
                          - {Variable: $.polls.done, NumericLessThan: 30}
                        Next: Wait for instances
                    Default: How many fit?

                  Wait for instances: {Type: Wait, Seconds: 30, Next: Count the poll}

                  Count the poll:
                    Type: Pass
                    Parameters: {done.$: "States.MathAdd($.polls.done, 1)"}
                    ResultPath: $.polls
                    Next: Reserve

                  How many fit?:
                    Type: Choice
                    Choices:
                      - {Variable: $.room.fits, NumericGreaterThanEqualsPath: $.count, Next: All}
                      - {Variable: $.room.fits, NumericGreaterThan: 0, Next: Some}
                    Default: None

                  All: {Type: Pass, Parameters: {shards.$: $.count}, Next: Number the shards}
                  Some: {Type: Pass, Parameters: {shards.$: $.room.fits}, Next: Number the shards}
                  None: {Type: Fail, Error: NoRoom, CausePath: States.JsonToString($.room)}

                  Number the shards:
                    Type: Pass
                    Parameters: {shards.$: $.shards, numbers.$: "States.ArrayRange(1, $.shards, 1)"}
                    Next: Run the shards

                  Run the shards:
                    Type: Map
                    ItemsPath: $.numbers
                    ItemSelector: {shard.$: $$.Map.Item.Value, shards.$: $.shards}
                    ResultPath: null
                    Next: Aggregate
                    ItemProcessor:
                      # An inline map runs at most 40 at a time.
                      ProcessorConfig: {Mode: DISTRIBUTED, ExecutionType: STANDARD}
                      StartAt: Run a shard
                      States:
                        Run a shard:
                          Type: Task
                          Resource: arn:aws:states:::ecs:runTask.sync
                          Parameters:
                            Cluster: ${Cluster}
                            TaskDefinition: ${Family}
                            LaunchType: EC2
                            Overrides:
                              ContainerOverrides:
                                - Name: ${Container}
                                  Environment:
                                    - {Name: STEP, Value: shard}
                                    - {Name: SHARD, Value.$: "States.Format('{}', $.shard)"}
                                    - {Name: SHARDS, Value.$: "States.Format('{}', $.shards)"}
                          # A task's description, times the shards, would outgrow a state's 256 KiB.
                          ResultPath: null
                          # RunTask is rate limited, and another task may have taken the room for a moment.
                          Retry:
                            - ErrorEquals: [ECS.AmazonECSException, AmazonECS.Unknown]
                              IntervalSeconds: 10
                              MaxAttempts: 6
                              JitterStrategy: FULL
                          End: true

                  Aggregate:
                    Type: Task
                    Resource: arn:aws:states:::ecs:runTask.sync
                    Parameters:
                      Cluster: ${Cluster}
                      TaskDefinition: ${Family}
                      LaunchType: EC2
                      Overrides:
                        ContainerOverrides:
                          - Name: ${Container}
                            Environment:
                              - {Name: STEP, Value: aggregate}
                              - {Name: SHARDS, Value.$: "States.Format('{}', $.shards)"}
                    ResultPath: null
                    Retry:
                      - ErrorEquals: [ECS.AmazonECSException, AmazonECS.Unknown]
                        IntervalSeconds: 10
                        MaxAttempts: 6
                    End: true

          # An aborted execution never gets here. Its reservation expires after an hour.
          Release:
            Type: Task
            Resource: arn:aws:states:::lambda:invoke
            Parameters:
              FunctionName: ${Function}
              Payload: {action: release, cluster: "${Cluster}", id.$: $.id}
            ResultPath: null
            Retry:
              - ErrorEquals: [Lambda.TooManyRequestsException, Lambda.ServiceException, Lambda.SdkClientException]
                IntervalSeconds: 2
                MaxAttempts: 12
                MaxDelaySeconds: 30
                JitterStrategy: FULL
              - {ErrorEquals: [Failed], IntervalSeconds: 15, MaxAttempts: 2}
            Next: Did it fail?

          Did it fail?:
            Type: Choice
            Choices: [{Variable: $.failure, IsPresent: true, Next: Failed}]
            Default: Done

          Failed: {Type: Fail, Error: BatchFailed, CausePath: States.JsonToString($.failure)}
          Done: {Type: Succeed}

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: states.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: batch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Reserve
                Effect: Allow
                Action: ["lambda:InvokeFunction"]
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${HeadroomFunction}
              - Sid: Run
                Effect: Allow
                Action: ["ecs:RunTask"]
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/${TaskFamily}:*
                Condition:
                  ArnEquals:
                    ecs:cluster: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:cluster/${ClusterName}
              - Sid: Follow
                Effect: Allow
                Action: ["ecs:DescribeTasks", "ecs:StopTask"]
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/${ClusterName}/*
              - Sid: PassTaskRoles
                Effect: Allow
                Action: ["iam:PassRole"]
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${TaskRolePrefix}*
                Condition:
                  StringEquals: {"iam:PassedToService": ecs-tasks.amazonaws.com}
              # runTask.sync hears of a task's end through this rule.
              - Sid: HearOfStops
                Effect: Allow
                Action: ["events:DescribeRule", "events:PutRule", "events:PutTargets"]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForECSTaskRule
              # A distributed map runs each shard as an execution of its own.
              - Sid: RunShards
                Effect: Allow
                Action: ["states:DescribeExecution", "states:StartExecution", "states:StopExecution"]
                Resource:
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}
                  - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}/*

Outputs:
  StateMachineArn:
    Description: For aws stepfunctions start-execution.
    Value: !Ref Batch
