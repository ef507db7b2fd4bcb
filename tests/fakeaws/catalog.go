package fakeaws

import (
	"regexp"
	"slices"
	"strconv"
)

// localStoragePattern matches m5d, c6gd, i4i and their like.
var localStoragePattern = regexp.MustCompile(`^(i|[a-z]+[0-9][a-z]*d)`)

func (s *Server) describeInstanceTypes(r request, knobs Knobs) (response, *apiError) {
	names := r.list("InstanceType")
	if len(names) > 100 {
		return nil, &apiError{"InvalidParameterValue", "at most 100 instance types"}
	}
	type item struct {
		Name    string `xml:"instanceType"`
		Storage bool   `xml:"instanceStorageSupported"`
	}
	body := struct {
		envelope
		Types     []item `xml:"instanceTypeSet>item"`
		NextToken string `xml:"nextToken,omitempty"`
	}{}
	names, body.NextToken = page(names, r, 0, knobs)
	for _, name := range names {
		body.Types = append(body.Types, item{name, localStoragePattern.MatchString(name)})
	}
	return body, nil
}

// describeInstanceTopology answers as EC2 does for most instance types.
func (s *Server) describeInstanceTopology(request, Knobs) (response, *apiError) {
	return envelope{}, nil
}

func (s *Server) describeAvailabilityZones(request, Knobs) (response, *apiError) {
	type item struct {
		Name string `xml:"zoneName"`
		ID   string `xml:"zoneId"`
		Type string `xml:"zoneType"`
	}
	return struct {
		envelope
		Zones []item `xml:"availabilityZoneInfo>item"`
	}{envelope{}, []item{
		{Region + "a", "use1-az4", "availability-zone"},
		{Region + "b", "use1-az6", "availability-zone"},
		{Region + "c", "use1-az1", "availability-zone"},
	}}, nil
}

func (s *Server) describeAutoScalingGroups(r request, knobs Knobs) (response, *apiError) {
	names, limit := r.list("AutoScalingGroupNames.member"), 50
	if r.Has("MaxRecords") {
		limit, _ = strconv.Atoi(r.Get("MaxRecords"))
	}
	if len(names) == 0 || len(names) > limit || limit > 100 {
		return nil, &apiError{"ValidationError", "name 1 to 50 groups, or up to 100 with MaxRecords"}
	}
	type tag struct{ Key, Value string }
	type group struct {
		Name string `xml:"AutoScalingGroupName"`
		Tags []tag  `xml:"Tags>member"`
	}
	body := struct {
		envelope
		Groups    []group `xml:"DescribeAutoScalingGroupsResult>AutoScalingGroups>member"`
		NextToken string  `xml:"DescribeAutoScalingGroupsResult>NextToken"`
	}{}
	names = slices.DeleteFunc(names, func(name string) bool { return !s.visible(name) })
	names, body.NextToken = page(names, r, limit, knobs)
	for _, name := range names {
		g := group{Name: name}
		for key, value := range s.shownTags(name) {
			g.Tags = append(g.Tags, tag{key, value})
		}
		body.Groups = append(body.Groups, g)
	}
	return body, nil
}
