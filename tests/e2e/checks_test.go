package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// check is something that holds for one version of a Node.
type check = func(*v1.Node) error

var open = harness.IsOpen

func stillHeld(node *v1.Node) error {
	if !harness.Held(node) {
		return fmt.Errorf("is open, with the taints %v", node.Spec.Taints)
	}
	return nil
}

func all(checks ...check) check {
	return func(node *v1.Node) error {
		var errs []error
		for _, c := range checks {
			errs = append(errs, c(node))
		}
		return errors.Join(errs...)
	}
}

func label(key, want string) check {
	return func(node *v1.Node) error {
		if got, ok := node.Labels[key]; !ok || got != want {
			return fmt.Errorf("no label %s=%s in %v", key, want, node.Labels)
		}
		return nil
	}
}

func noLabel(key string) check {
	return func(node *v1.Node) error {
		if got, ok := node.Labels[key]; ok {
			return fmt.Errorf("has label %s=%s", key, got)
		}
		return nil
	}
}

// annotation holds for an absent one if want is empty.
func annotation(key, want string) check {
	return func(node *v1.Node) error {
		if got := node.Annotations[key]; got != want {
			return fmt.Errorf("the annotation %s is %q, want %q", key, got, want)
		}
		return nil
	}
}

// taints holds if the Node has exactly these, each as key=value:Effect.
func taints(want ...string) check {
	return func(node *v1.Node) error {
		var got []string
		for _, taint := range node.Spec.Taints {
			got = append(got, taint.ToString())
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("has taints %v, want %v", got, want)
		}
		return nil
	}
}

var (
	// pending holds for a Node whose only taint is the hold that it registered with.
	pending = taints(harness.Startup.ToString())
	// caught holds for a Node whose only taint is the hold that the product has added.
	caught = taints(harness.DefaultHold.ToString())
)

// eventually waits until the Node passes the checks.
func (e *env) eventually(name string, checks ...check) {
	e.Helper()
	current := e.get(name)
	e.until(func() error {
		// The history must have caught up with the test's own writes.
		versions := e.history.Of(name)
		if !slices.ContainsFunc(versions, func(v harness.Version) bool { return v.ResourceVersion == current.ResourceVersion }) {
			return fmt.Errorf("the watch has not delivered Node %s", name)
		}
		return all(checks...)(versions[len(versions)-1].Node)
	})
}

// now asserts that the Node passes the checks.
func (e *env) now(name string, checks ...check) {
	e.Helper()
	if err := all(checks...)(e.get(name)); err != nil {
		e.Errorf("%s: %v", name, err)
	}
}

// opensWith waits until the Node is open, and asserts that every open version
// of it so far passes the checks: there was no gap.
func (e *env) opensWith(name string, checks ...check) {
	e.Helper()
	e.eventually(name, open)
	if err := findGap(e.history.Of(name), all(checks...)); err != nil {
		e.Error(err)
	}
}

func findGap(versions []harness.Version, planned check) error {
	for i, version := range versions {
		if err := planned(version.Node); err != nil && !harness.Held(version.Node) {
			return fmt.Errorf("version %d of %s was schedulable: %w", i+1, version.Name, err)
		}
	}
	return nil
}

// hasVersions asserts how many versions of the Node there have been.
func (e *env) hasVersions(name string, want int) {
	e.Helper()
	e.eventually(name)
	if got := len(e.history.Of(name)); got != want {
		e.Errorf("%s has had %d versions, want %d", name, got, want)
	}
}

// events returns the product's Events on a Node, or on all Nodes for "".
func (e *env) events(name string) []v1.Event {
	e.Helper()
	list, err := e.cluster.Client.CoreV1().Events(metav1.NamespaceDefault).List(e.Context(), metav1.ListOptions{FieldSelector: "source=aws-node-labeler"})
	e.must(err)
	return slices.DeleteFunc(list.Items, func(event v1.Event) bool { return name != "" && event.InvolvedObject.Name != name })
}

// waitEvent waits for an Event whose message has all of the texts.
func (e *env) waitEvent(name, reason string, texts ...string) {
	e.Helper()
	e.until(func() error {
		var seen []string
		for _, event := range e.events(name) {
			if event.Reason == reason && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event.Message, text) }) {
				return nil
			}
			seen = append(seen, event.Reason+": "+event.Message)
		}
		return fmt.Errorf("no %s Event with %q on %s, only %q", reason, texts, name, seen)
	})
}

func (e *env) countWarnings() (n int) {
	for _, event := range e.events("") {
		if event.Type == v1.EventTypeWarning {
			n += int(event.Count)
		}
	}
	return n
}

// flushEvents waits until the Warnings that the running managers have raised are
// on the API server. They are counted at once, but sent in the background.
func (e *env) flushEvents() {
	e.Helper()
	for m, before := range e.eventsBefore {
		if m.Exited() {
			continue
		}
		raised := int(e.metric(m, "node_labeler_warnings_total"))
		e.until(func() error {
			if arrived := e.countWarnings() - before; arrived < raised {
				return fmt.Errorf("%d of %d Events have arrived", arrived, raised)
			}
			return nil
		})
	}
}

// hasEvents asserts the reasons of all Events so far, repeats included. It passes over
// NodeChanged, which follows every write.
func (e *env) hasEvents(name string, want ...string) {
	e.Helper()
	e.flushEvents()
	var got, messages []string
	for _, event := range e.events(name) {
		if event.Reason == "NodeChanged" {
			continue
		}
		got, messages = append(got, slices.Repeat([]string{event.Reason}, int(event.Count))...), append(messages, event.Message)
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		e.Errorf("Events on %q are %v, want %v: %q", name, got, want, messages)
	}
}
