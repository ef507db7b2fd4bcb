# The image for each Kubernetes minor, oldest first. Its tag is the chart's appVersion and the suffix.
# `make publish` keeps the images that it pushes, and adds their repository and digests.
images:
- kubernetes: "1.34"
  suffix: -k8s1.34
- kubernetes: "1.35"
  suffix: -k8s1.35
- kubernetes: "1.36"
  suffix: -k8s1.36
- kubernetes: "1.37"
  suffix: ""
