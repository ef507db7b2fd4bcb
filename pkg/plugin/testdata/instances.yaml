Reservations:
- Groups: []
  OwnerId: '111122223333'
  Instances:
  - InstanceId: i-0123456789abcdef0
    InstanceType: m5d.large
    LaunchTime: '2026-01-02T03:04:05+00:00'
    Placement:
      AvailabilityZone: us-east-1a
    PrivateDnsName: ip-10-0-1-10.ec2.internal
    State:
      Code: 16
      Name: running
    Tags:
    - Key: aws:autoscaling:groupName
      Value: web
    - Key: node-role.kubernetes.io/master
      Value: ''
    - Key: tags.ec2.aws.amazon.com/team
      Value: Data Platform
    - Key: tags.ec2.aws.amazon.com/version
      Value: 1.10
  - InstanceId: i-0fedcba9876543210
    State:
      Name: terminated
