package plugin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/status"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/version"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/plugin/internal/impact"
)

func newStatusCommand(o *options) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the controller and the fleet on one screen",
		Long: `Show the controller and the fleet on one screen.

It needs no AWS credentials. The exit code is 1 if something needs a person: no
leader, a second release, a hold that cannot be armed, a pause, a failing AWS call, a
pod that no longer fits its Node because of one of the labeler's keys, or a Warning on a
Node other than for a bad tag or a rebuilt record. It looks in every namespace that you
may list, or else in kube-system, unless --namespace names one. If you may not list
pods, it says so and shows the rest.

With --wait, it first waits until every Node has the running configuration, and the exit
code then says only whether that was reached. It does not wait out a pause.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var obstacle string
			if timeout < 0 {
				return errors.New("--wait must not be negative")
			}
			if timeout > 0 {
				var err error
				if obstacle, err = o.waitUntilApplied(cmd, timeout); err != nil {
					return err
				}
			}
			kube, found, err := o.requireStatus(cmd)
			if err != nil {
				return err
			}
			doc := newOverview(found, apiServerMinor(kube))
			doc.addMisfits(cmd.Context(), kube)
			if err := o.output.print(cmd.OutOrStdout(), doc); err != nil {
				return err
			}
			if obstacle != "" {
				return errors.New("not every Node has the running configuration: " + obstacle)
			}
			if timeout == 0 && len(doc.Attention) > 0 {
				return exitCode(1)
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "wait", 0, "How long to wait until every Node has the running configuration, such as 5m.")
	return cmd
}

// requireStatus returns at least one status, and the first can be read.
func (o *options) requireStatus(cmd *cobra.Command) (kubernetes.Interface, []status.Found, error) {
	kube, err := o.client()
	if err != nil {
		return nil, nil, err
	}
	found, err := o.findStatuses(cmd, kube)
	switch {
	case err != nil:
		return nil, nil, err
	case len(found) == 0:
		return nil, nil, errors.New("the cluster has no status; check that a controller leads, and that its log names no missing right")
	case errors.Is(found[0].Err, status.ErrNewer):
		return nil, nil, fmt.Errorf("the status %s cannot be read, because %w; use that release's plugin", found[0], found[0].Err)
	case found[0].Err != nil:
		return nil, nil, fmt.Errorf("the status %s cannot be read, because %w; a running controller repairs it within seconds", found[0], found[0].Err)
	}
	return kube, found, nil
}

// apiServerMinor returns "" if the API server does not say, since the status is useful without it.
func apiServerMinor(kube kubernetes.Interface) version.Minor {
	server, err := kube.Discovery().ServerVersion()
	if err != nil {
		return ""
	}
	return version.MinorOf(server.GitVersion)
}

// overview is the output of status.
type overview struct {
	ConfigMap string `json:"configMap"`
	status.Status
	// Attention says what needs a person.
	Attention []string `json:"attention"`
	// Misfits has the workloads that no longer fit their Nodes, and Unchecked says why that is not known.
	Misfits   []impact.Misfit `json:"misfits,omitempty"`
	Unchecked []string        `json:"unchecked,omitempty"`
	// VersionSkew is set if the stock controllers are newer than the API server.
	VersionSkew string `json:"versionSkew,omitempty"`
	// Others has the other releases that run. What they need is also in Attention.
	Others []overview `json:"others,omitempty"`

	liveness status.Liveness
}

func newOverview(found []status.Found, apiServer version.Minor) overview {
	v := overviewOf(found[0], apiServer)
	for _, f := range found[1:] {
		// A status outlasts its release. That matters only if it was the one labeler's.
		if f.Err != nil || f.Liveness == status.Gone && (v.Labeler || !f.Labeler) {
			continue
		}
		if f.Labeler && v.Labeler {
			v.Attention = append(v.Attention, fmt.Sprintf("A second release labels the same Nodes: %s (%s). Remove one.", f, f.Mode))
		}
		other := overviewOf(f, apiServer)
		v.Others = append(v.Others, other)
		for _, text := range other.Attention {
			v.Attention = append(v.Attention, f.String()+": "+text)
		}
	}
	return v
}

func overviewOf(f status.Found, apiServer version.Minor) overview {
	v := overview{ConfigMap: f.String(), Status: f.Status, Attention: []string{}, liveness: f.Liveness}
	v.VersionSkew = version.SkewWarning(f.Kubernetes, apiServer)
	attend := func(format string, args ...any) { v.Attention = append(v.Attention, fmt.Sprintf(format, args...)) }
	if f.Liveness == status.Gone {
		attend("No controller leads, so new Nodes are not labelled, and the rest of this is out of date.")
	}
	if f.Hold.Obstacle != "" {
		attend("The hold cannot be armed: %s", f.Hold.Obstacle)
	}
	if f.Rollout.IsPaused() {
		attend("The labeler is paused. Undo the change, or run: kubectl node-labeler approve")
	}
	if f.Spared != "" {
		attend("%s does not get a planned taint, because the labeler's pods could run on no other Node. Undo the change, add a Node for them, or let them tolerate the taint.", f.Spared)
	}
	if len(f.Rollout.Unread) > 0 {
		attend("The pause includes Nodes that have not been read since a restart, such as %s.", strings.Join(f.Rollout.Unread, ", "))
	}
	if slices.ContainsFunc(f.Calls, func(call status.Call) bool { return call.Error != "" }) {
		attend("An AWS call fails.")
	}
	for _, w := range f.Warnings {
		// Some reasons need no line here: a bad tag costs only one label, and a damaged record
		// is rebuilt.
		if !slices.Contains([]nodes.Reason{nodes.RolloutPaused, nodes.TagSkipped, nodes.TagBlocked, nodes.RecordTampered}, w.Reason) {
			attend("%s on %s; see: kubectl node-labeler explain %s", w.Reason, countNodes(w.Nodes), w.Example)
		}
	}
	return v
}

func countNodes(n int) string {
	if n == 1 {
		return "1 Node"
	}
	return fmt.Sprint(n, " Nodes")
}
