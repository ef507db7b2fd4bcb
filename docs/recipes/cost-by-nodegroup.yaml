instanceTagger:
  enabled: true
  inheritTags: [Team, CostCenter, "billing:*"]
  resources: [instance, volume]
