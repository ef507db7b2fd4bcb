package policy

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
)

// Limit is a number of Nodes, such as 5, or a share of them, such as 10%.
type Limit string

// AllNodes lets every Node be disrupted at once.
const AllNodes Limit = "100%"

// ParseLimit checks a limit, and returns it in its usual spelling.
func ParseLimit(text string) (Limit, error) {
	digits, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	n, err := strconv.Atoi(strings.TrimSpace(digits))
	switch {
	case digits == "" && !percent:
		return "", nil
	case err != nil || n < 0 || percent && n > 100:
		return "", errors.New("must be a whole number of Nodes, such as 5, or a percentage up to 100%, such as 10%")
	case percent:
		return Limit(strconv.Itoa(n) + "%"), nil
	default:
		return Limit(strconv.Itoa(min(n, math.MaxInt32))), nil
	}
}

// Of returns how many Nodes the limit allows in a cluster of this size, rounded up.
func (l Limit) Of(nodes int) int {
	// ParseLimit has checked it.
	n, _ := intstr.GetScaledValueFromIntOrPercent(new(intstr.Parse(string(l))), nodes, true)
	return n
}

// HasRoom reports whether one more of so many Nodes may be disrupted. Those that are used may
// have left since, which must not make 100% hold anything back.
func (l Limit) HasRoom(used, nodes int) bool {
	return used < l.Of(nodes) || l == AllNodes
}

// MayExceed reports whether the limit allows more Nodes than another, in a small cluster or in a large one.
func (l Limit) MayExceed(other Limit) bool {
	const small, large = 1, 1_000_000
	return l.Of(small) > other.Of(small) || l.Of(large) > other.Of(large)
}
