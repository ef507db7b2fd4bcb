package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/nodes"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/record"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/tagger/tagplan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

const (
	defaultRequestTimeout = 30 * time.Second
	kubeQPS, kubeBurst    = 50, 100
)

// subject is a Node and what is known of its instance.
type subject struct {
	node *v1.Node
	// instance is nil if the Node is not an EC2 instance, or if unknown is set.
	instance *machine.Instance
	unknown  error
	stage    join.Stage
	undo     record.Span
	// resourceTags has the tags of what the tagger writes to, by ID.
	resourceTags map[string]map[string]string
	podLabels    map[string]string
	// gaps and podsErr say why a source that holds no Node could not be read.
	gaps    instances.Gaps
	podsErr error
}

func (o *options) client() (kubernetes.Interface, error) {
	config, err := o.kube.ToRESTConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set --kubeconfig or KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.Timeout = kubeQPS, kubeBurst, cmp.Or(config.Timeout, defaultRequestTimeout)
	return kubernetes.NewForConfig(config)
}

// getNodes returns the named Nodes, or else those that match the selector.
func getNodes(ctx context.Context, client kubernetes.Interface, names []string, selector string) ([]v1.Node, error) {
	if len(names) == 0 {
		list, err := nodes.List(ctx, client, selector)
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	}
	if selector != "" {
		return nil, errors.New("give Node names or --selector, not both")
	}
	var found []v1.Node
	for _, name := range names {
		node, err := client.CoreV1().Nodes().Get(ctx, strings.TrimPrefix(name, "node/"), metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading Node %s: %w", name, err)
		}
		found = append(found, *node)
	}
	return found, nil
}

// readLive reads Nodes from the cluster, and all that their plans need.
func (s session) readLive(names []string, selector string) ([]subject, error) {
	ctx, p, progress := s.cmd.Context(), s.policy, progressOf(s.cmd)
	defer progress.clear()
	progress.show("Listing Nodes", 0, 0)
	found, err := getNodes(ctx, s.kube, names, selector)
	if err != nil {
		return nil, err
	}
	subjects, client, err := s.readInstances(found, progress.show)
	if err != nil || client == nil {
		return subjects, err
	}
	podsOn := func(node string) ([]v1.Pod, error) { return nodes.PodsOn(ctx, s.kube.CoreV1(), node) }
	if err := s.findStages(subjects, podsOn); err != nil {
		return nil, err
	}
	readPodLabels(ctx, s.kube, p, subjects)
	return subjects, readResourceTags(ctx, client, subjects, func(s subject) []tagplan.Resource { return tagplan.Resources(p, s.instance) })
}

// readInstances returns a subject for each Node. The client is nil if none is an instance.
func (s session) readInstances(found []v1.Node, progress func(what string, done, total int)) ([]subject, *awsapi.Client, error) {
	ctx, config := s.cmd.Context(), s.aws
	subjects, ids := make([]subject, len(found)), sets.New[machine.InstanceID]()
	for i := range found {
		subjects[i].node = &found[i]
		if id, ok := machine.ParseProviderID(found[i].Spec.ProviderID); ok {
			ids.Insert(id)
			config.FallbackRegion = cmp.Or(config.FallbackRegion, machine.RegionOfProviderID(found[i].Spec.ProviderID))
		}
	}
	if ids.Len() == 0 {
		return subjects, nil, nil
	}

	client, err := config.Connect(ctx, metrics.New())
	if err != nil {
		return nil, nil, err
	}
	snapshots, err := instances.ReadOnce(ctx, client, s.policy, sets.List(ids), progress)
	if err != nil {
		return nil, nil, awsError(client, err)
	}
	for i := range subjects {
		if id, ok := machine.ParseProviderID(subjects[i].node.Spec.ProviderID); ok {
			subjects[i].instance, subjects[i].unknown, subjects[i].gaps = snapshots[id].Current, snapshots[id].Err, snapshots[id].Gaps
		}
	}
	return subjects, client, nil
}

// findStages takes each Node as a leader would that has just started.
func (s session) findStages(subjects []subject, podsOn func(node string) ([]v1.Pod, error)) error {
	p, undo := s.policy, s.rollout.UndoSpan(time.Now())
	for i := range subjects {
		sub := &subjects[i]
		sub.undo = undo
		sub.stage = join.Inherited.Seeing(sub.node, join.HasHold(p, sub.node) || join.IsUninitialized(sub.node))
		if sub.instance == nil || sub.stage == join.Running {
			continue
		}
		stakes := join.StakesOf(sub.stage, sub.node, wanted.For(p, sub.node.Name, machine.Reads{Current: sub.instance}))
		pods, err := podsOn(sub.node.Name)
		switch {
		case apierrors.IsForbidden(err):
			sub.stage = stakes.ByAge(time.Now())
		case err != nil:
			return err
		default:
			sub.stage = stakes.ByPods(p, sub.instance, pods)
		}
	}
	return nil
}

func awsError(client *awsapi.Client, err error) error {
	detail := strings.Join(strings.Fields(awsapi.Detail(err).Error()), " ")
	return fmt.Errorf("reading from AWS in %s: %w (%s)", client.Region, err, detail)
}

// completeNodes completes Node names.
func (o *options) completeNodes(cmd *cobra.Command, given []string, prefix string) ([]string, cobra.ShellCompDirective) {
	client, err := o.client()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	found, _ := getNodes(cmd.Context(), client, nil, "") // A shell has no place for the error.
	var names []string
	for _, node := range found {
		if strings.HasPrefix(node.Name, prefix) && !slices.Contains(given, node.Name) {
			names = append(names, node.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
