package machine

import (
	"regexp"
	"strings"
)

// InstanceID is the ID of an EC2 instance.
type InstanceID string

// ProviderIDPattern matches the providerID of an EC2 instance. The chart's hold uses it too.
const ProviderIDPattern = `^(?:aws://[^/]*/(?:[^/]*/)?)?(i-[0-9a-f]{8,32})$`

var (
	providerIDPattern = regexp.MustCompile(ProviderIDPattern)
	regionPattern     = regexp.MustCompile(`^(?:[a-z]+-)+[0-9]+`)
)

// ParseProviderID returns the instance that a providerID names. It reports
// false for Fargate, hybrid and other Nodes that are not EC2 instances.
//
// It is stricter than the stock parser, which takes any last segment that
// starts with "i-": one malformed ID would fail a whole batch.
func ParseProviderID(providerID string) (InstanceID, bool) {
	match := providerIDPattern.FindStringSubmatch(providerID)
	if match == nil {
		return "", false
	}
	return InstanceID(match[1]), true
}

// RegionOf returns the region of an Availability, Local or Wavelength Zone, or
// "" if zone is none of those.
func RegionOf(zone string) string {
	return regionPattern.FindString(zone)
}

// RegionOfProviderID returns the region of the zone in a providerID, or "" if it
// names none.
func RegionOfProviderID(providerID string) string {
	zone, named := strings.CutPrefix(providerID, "aws:///")
	if !named || !strings.Contains(zone, "/") {
		return ""
	}
	return RegionOf(zone)
}
