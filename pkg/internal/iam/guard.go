package iam

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// principalARN leaves out a session's ARN, which aws:PrincipalArn never has.
var principalARN = regexp.MustCompile(`^arn:[a-z*-]+:iam::(\d{12}|\*):((role|user)/\S+|root)$`)

// Guard returns a policy that denies changes to the tags that the configuration
// trusts, to all but the excepted principals. Its ARNs cover every partition, because a
// Deny for the wrong one would silently deny nothing.
func Guard(p *policy.Policy, except []string) (Policy, error) {
	for _, arn := range except {
		if !principalARN.MatchString(arn) {
			return Policy{}, fmt.Errorf("%q is not the ARN of an IAM role or user, such as arn:aws:iam::111122223333:role/provisioner", arn)
		}
	}
	var keys []string
	trusted := p.TrustedTags()
	for _, start := range trusted.Starts {
		keys = append(keys, literally.Replace(start)+"*")
	}
	for _, key := range trusted.Exact {
		keys = append(keys, literally.Replace(key))
	}

	doc := Policy{Version: version}
	deny := func(sid string, condition Condition, resources []string, actions ...awsapi.Action) {
		if len(except) > 0 {
			condition["ArnNotLike"] = map[string][]string{"aws:PrincipalArn": except}
		}
		doc.Statement = append(doc.Statement, Statement{Sid: sid, Effect: "Deny", Action: actions, Resource: resources, Condition: condition})
	}
	anyTrusted := func() Condition { return Condition{"ForAnyValue:StringLike": {tagKeys: keys}} }

	// Other resources stay out, because the stock controllers put the cluster's tag on security groups.
	resources := []string{"arn:*:ec2:*:*:instance/*"}
	if p.Uses(rules.FactSubnetTag) {
		resources = append(resources, "arn:*:ec2:*:*:subnet/*")
	}
	deny("GuardEC2Tags", anyTrusted(), resources, awsapi.CreateTags, awsapi.DeleteTags)
	deny("GuardAgainstDeletingAllTags", Condition{"Null": {tagKeys: {"true"}}}, resources, awsapi.DeleteTags)
	// A group passes its tags on to new instances, even if the labeler does not read it.
	deny("GuardGroupTags", anyTrusted(), []string{"*"}, "autoscaling:CreateAutoScalingGroup", "autoscaling:CreateOrUpdateTags", "autoscaling:DeleteTags")
	if p.NodegroupTags || p.Uses(rules.FactNodegroupTag) {
		deny("GuardNodegroupTags", anyTrusted(), []string{"arn:*:eks:*:*:nodegroup/*"}, "eks:TagResource", "eks:UntagResource")
	}
	if p.Uses(rules.FactClusterTag) {
		deny("GuardClusterTags", anyTrusted(), []string{"arn:*:eks:*:*:cluster/*"}, "eks:TagResource", "eks:UntagResource")
	}
	return doc, nil
}

// GuardStopsTagger reports whether the tagger may write a tag that the guard covers.
func GuardStopsTagger(p *policy.Policy) bool {
	trusted := p.TrustedTags()
	return slices.ContainsFunc(slices.Concat(trusted.Exact, trusted.Starts), p.Writes) ||
		slices.ContainsFunc(p.InstanceTags, func(tag policy.InstanceTag) bool { return p.Copies(tag.Key) }) ||
		slices.ContainsFunc(p.Inherited, func(pattern policy.TagPattern) bool { return p.Copies(pattern.Text) })
}
