package fakeaws

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var metadataKeyPattern = regexp.MustCompile(`^[0-9a-zA-Z\-_+=,.@:]+$`)

func (s *Server) describeTags(r request, knobs Knobs) (response, *apiError) {
	filters := r.filters()
	if failure := checkFilters(filters); failure != nil {
		return nil, failure
	}
	var tags []xmlTag
	for _, id := range filters["resource-id"] {
		if s.visible(id) {
			tags = append(tags, s.xmlTags(id, id)...)
		}
	}
	limit, _ := strconv.Atoi(r.Get("MaxResults"))
	tags, next := page(tags, r, limit, knobs)
	return struct {
		envelope
		Tags      []xmlTag `xml:"tagSet>item"`
		NextToken string   `xml:"nextToken,omitempty"`
	}{envelope{}, tags, next}, nil
}

func (s *Server) resources(r request, knobs Knobs) ([]string, *apiError) {
	ids := r.list("ResourceId")
	if len(ids) == 0 || len(ids) > maxIDs {
		return nil, &apiError{"InvalidParameterValue", "name 1 to 1000 resources"}
	}
	return ids, s.checkVisible(ids, knobs)
}

func (s *Server) createTags(r request, knobs Knobs) (response, *apiError) {
	ids, failure := s.resources(r, knobs)
	if failure != nil {
		return nil, failure
	}
	tags, _ := r.tags()
	for _, id := range ids {
		if failure := s.checkTags(id, tags); failure != nil {
			return nil, failure
		}
	}
	for _, id := range ids {
		s.lagLocked(id)
		maps.Copy(s.tags[id], tags)
	}
	return envelope{}, nil
}

func (s *Server) checkTags(id string, tags Tags) *apiError {
	for key, value := range tags {
		switch instance := s.instances[id]; {
		case key == "" || strings.HasPrefix(key, "aws:") || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256:
			return &apiError{"InvalidParameterValue", "invalid tag " + key}
		case instance != nil && instance.MetadataTags && !metadataKeyPattern.MatchString(key):
			return &apiError{"InvalidParameterValue", "'" + key + "' is not a valid tag key while instance metadata tags are on"}
		}
	}
	after := maps.Clone(s.tags[id])
	maps.Copy(after, tags)
	maps.DeleteFunc(after, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") })
	if len(after) > maxTags {
		return &apiError{"TagLimitExceeded", "The maximum number of Tags for a resource has been reached."}
	}
	return nil
}

// deleteTags deletes every user tag when it is given none, as EC2 does.
func (s *Server) deleteTags(r request, knobs Knobs) (response, *apiError) {
	ids, failure := s.resources(r, knobs)
	if failure != nil {
		return nil, failure
	}
	tags, valueless := r.tags()
	for _, id := range ids {
		s.lagLocked(id)
		maps.DeleteFunc(s.tags[id], func(key, value string) bool {
			want, named := tags[key]
			return !strings.HasPrefix(key, "aws:") && (len(tags) == 0 || slices.Contains(valueless, key) || named && want == value)
		})
	}
	return envelope{}, nil
}
