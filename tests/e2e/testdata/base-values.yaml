# The values that the chart cannot do without. Most tests put their own on top of these.
mode: in-process
nodeLabeler:
  clusterID: demo
