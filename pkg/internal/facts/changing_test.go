package facts_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/testbed"
	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// factOf returns the fact's value for each instance, or "absent" or "unread".
func factOf(t *testing.T, aws *fakeaws.Server, kind rules.FactKind, launched ...fakeaws.Instance) (values []string) {
	t.Helper()
	var ids []machine.InstanceID
	for _, instance := range launched {
		ids = append(ids, machine.InstanceID(instance.ID))
	}
	p := testbed.Policy(t, fmt.Sprintf("rules: [{labels: {a: '${%s}'}}]", kind))
	snapshots, err := instances.ReadOnce(t.Context(), testbed.Client(aws, metrics.New()), p, ids, func(string, int, int) {})
	if err != nil {
		t.Fatal(err)
	}
	for _, id := range ids {
		value, presence := snapshots[id].Current.Fact(rules.Fact{Kind: kind})
		values = append(values, cmp.Or(map[rules.Presence]string{rules.Absent: "absent", rules.Unread: "unread"}[presence], value))
	}
	return values
}

func TestOutdated(t *testing.T) {
	a := func(version string) fakeaws.Template { return fakeaws.Template{ID: "lt-a", Version: version} }
	b1 := fakeaws.Template{ID: "lt-b", Version: "1"}
	type launch = fakeaws.GroupLaunch
	type instance = fakeaws.Instance
	for name, test := range map[string]struct {
		group    launch
		instance instance
		want     string
		// asks is set if the launch template has to be read.
		asks bool
	}{
		"the same version":           {launch{Template: a("2")}, instance{Template: a("2")}, "false", false},
		"an older version":           {launch{Template: a("2")}, instance{Template: a("1")}, "true", false},
		"an instance refresh":        {launch{Template: a("4")}, instance{Template: a("5")}, "false", false},
		"a refresh to 10":            {launch{Template: a("9")}, instance{Template: a("10")}, "false", false},
		"a refresh past the default": {launch{Template: a("$Default")}, instance{Template: a("3")}, "false", true},
		"another template":           {launch{Template: a("$Latest")}, instance{Template: b1}, "true", false},
		"the latest":                 {launch{Template: a("$Latest")}, instance{Template: a("3")}, "false", true},
		"not the latest":             {launch{Template: a("$Latest")}, instance{Template: a("2")}, "true", true},
		"the default":                {launch{Template: a("$Default")}, instance{Template: a("2")}, "false", true},
		"no version means default":   {launch{Template: a("")}, instance{Template: a("1")}, "true", true},
		"a type's own template":      {launch{Template: a("2"), ByType: map[string]fakeaws.Template{"m5.large": b1}}, instance{Template: b1}, "false", false},
		"another type's template":    {launch{Template: a("2"), ByType: map[string]fakeaws.Template{"c5.large": b1}}, instance{Template: b1}, "true", false},
		"a launch configuration":     {launch{}, instance{}, "absent", false},
		"a former configuration":     {launch{Template: a("2")}, instance{}, "true", false},
		"not listed yet":             {launch{Template: a("2")}, instance{Template: a("1"), Unlisted: true}, "unread", false},
		"listed by an alias": {
			launch{Template: a("$Latest")}, instance{Template: a("$Latest"), Tags: fakeaws.Tags{"aws:ec2launchtemplate:version": "2"}}, "true", true,
		},
		"a deleted template": {launch{Template: fakeaws.Template{ID: "lt-b"}}, instance{Template: b1}, "unread", true},
	} {
		aws := fakeaws.New()
		aws.SetVersions("lt-a", fakeaws.Versions{Latest: 3, Default: 2})
		aws.SetGroupLaunch("web", test.group)
		test.instance.Group = "web"
		got := factOf(t, aws, "outdated", aws.Launch(test.instance), aws.Launch(instance{}))
		if asked := len(aws.OurCalls("DescribeLaunchTemplates")) > 0; !slices.Equal(got, []string{test.want, "absent"}) || asked != test.asks {
			t.Errorf("%s: got %v, and asked for the template: %t", name, got, asked)
		}
	}
}

func TestMaintenanceHealthAndDeadline(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }
	reboot, stop := fakeaws.Event{Code: "system-reboot", NotBefore: at(9000)}, fakeaws.Event{Code: "instance-stop", NotBefore: at(5000)}
	completed := fakeaws.Event{Code: "instance-reboot", Description: "[Completed] Reboot", NotBefore: at(1000)}
	canceled := fakeaws.Event{Code: "instance-retirement", Description: "[Canceled] Retirement", NotBefore: at(2000)}
	type events = []fakeaws.Event
	for want, instance := range map[string]fakeaws.Instance{
		"absent ok absent":            {Events: events{completed, canceled}, Reservation: "cr-1"},
		"instance-stop ok 5000":       {Events: events{reboot, completed, stop}, State: "stopped"},
		"absent impaired absent":      {Impaired: "system"},
		"system-reboot impaired 9000": {Impaired: "instance", Events: events{reboot}},
		"absent impaired 7000":        {Impaired: "ebs", Lifecycle: "capacity-block", Reservation: "cr-1"},
		"system-reboot ok 7000":       {Events: events{reboot}, Lifecycle: "capacity-block", Reservation: "cr-1"},
		"instance-stop impaired 5000": {Impaired: "ebs", Events: events{stop}, Lifecycle: "capacity-block", Reservation: "cr-1"},
		"instance-stop ok unread":     {Events: events{stop}, Lifecycle: "capacity-block", Reservation: "cr-2"},
	} {
		aws := fakeaws.New()
		aws.SetBlock("cr-1", at(7000).Add(time.Hour))
		instance = aws.Launch(instance)
		got := factOf(t, aws, "maintenance", instance)[0] + " " + factOf(t, aws, "health", instance)[0] + " " + factOf(t, aws, "deadline", instance)[0]
		if asked := len(aws.OurCalls("DescribeCapacityReservations")) > 0; got != want || asked != (instance.Lifecycle != "") {
			t.Errorf("got %s, want %s; asked for a block: %t", got, want, asked)
		}
	}
}

func TestGoneInstanceCostsNoOtherItsStatus(t *testing.T) {
	for vague, maxCalls := range map[bool]int{false: 2, true: 15} {
		aws := fakeaws.New()
		var launched []fakeaws.Instance
		for range 100 {
			launched = append(launched, aws.Launch(fakeaws.Instance{}))
		}
		aws.Set(fakeaws.Knobs{VagueErrors: vague, Fail: func(call fakeaws.Call) string {
			if call.Action == "DescribeInstanceStatus" {
				aws.Forget(launched[37].ID)
			}
			return ""
		}})
		want := slices.Repeat([]string{"ok"}, 100)
		want[37] = "unread"
		if got := factOf(t, aws, "health", launched...); !slices.Equal(got, want) || len(aws.OurCalls("DescribeInstanceStatus")) > maxCalls {
			t.Errorf("vague=%t: got %v after %d calls", vague, got, len(aws.OurCalls("DescribeInstanceStatus")))
		}
	}
}
