# What the values ask for, as far as IAM is concerned.

locals {
  tables = jsondecode(file("${path.module}/generated.json"))

  values = yamldecode(var.values)
  nested_values = [
    for key, held in local.values : key
    if !contains(concat(["global"], local.tables.valuesKeys), key) && length(setintersection(try(keys(held), []), ["mode", "nodeLabeler", "instanceTagger"])) > 0
  ]
  labeler = try(merge(local.values.nodeLabeler), {})
  tagger  = { for key, value in try(merge(local.values.instanceTagger), {}) : key => value if try(local.values.instanceTagger.enabled == true, false) }
  # The policy is either its fields, or its whole text.
  file = try(merge(yamldecode(local.labeler.policy)), merge(local.labeler.policy), {})

  # A list or a switch can be set both as a value and in the policy. A value becomes a flag, which is
  # split at each comma outside double quotes. An entry of the policy is taken as it is.
  lists = {
    for name, places in {
      allowed   = { flag = try(local.labeler.allowedPrefixes, null), policy = try(local.file.allowedPrefixes, null) }
      imports   = { flag = try(local.labeler.importTags, null), policy = try(local.file.importTags, null) }
      labels    = { flag = try(local.tagger.labels, null), policy = null }
      inherited = { flag = try(local.tagger.inheritTags, null), policy = null }
      resources = { flag = try(concat(local.values.instanceTagger.resources), ["instance"]), policy = null }
      } : name => distinct(compact([
        for entry in concat(
          [for part in regexall("\"[^\"]*\"|[^,]+", join(",", compact(flatten([places.flag])))) : trim(part, "\"")],
          compact(flatten([places.policy])),
        ) : trimspace(entry)
    ]))
  }
  on = {
    for name in ["clusterAutoscalerTags", "autoscalingGroupTags", "nodegroupTags"] :
    name => try(local.labeler[name] == true, false) || try(local.file[name] == true, false)
  }

  # The rules are a list, or a map in which null stands for none.
  rules         = try([for rule in local.file.rules : rule if rule != null], [])
  instance_tags = try(merge(local.file.instanceTags), {})
  templates = concat(values(local.instance_tags), flatten([
    for rule in local.rules : [
      [for field in ["labels", "annotations"] : try([keys(rule[field]), values(rule[field])], [])],
      try([for taint in rule.taints : values(taint)], []),
    ]
  ]))

  # Each fact is a kind and a key, which may be empty.
  facts = [
    for fact in concat(
      flatten([for rule in local.rules : try(keys(rule.match), [])]),
      flatten(regexall("\\$\\{([^}|]*)", join("\n", compact(local.templates)))),
    ) : [for part in regex("^([^:]*):?(.*)$", fact) : trimspace(part)]
  ]
  kinds = distinct(concat(
    ["tag"],
    [for fact in local.facts : fact[0]],
    length(local.lists.inherited) > 0 ? ["group-tag", "nodegroup-tag"] : [],
    local.on.clusterAutoscalerTags || local.on.autoscalingGroupTags ? ["group-tag"] : [],
    local.on.nodegroupTags ? ["nodegroup-tag"] : [],
  ))

  written_tags = distinct(concat(keys(local.instance_tags), [for entry in local.lists.labels : trimspace(regex("^(?:[^=]*=)?(.*)$", entry)[0])]))
  tagged       = length(local.written_tags) + length(local.lists.inherited) > 0 ? local.lists.resources : []
}
