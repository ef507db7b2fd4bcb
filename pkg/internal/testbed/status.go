package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"
)

// StatusWrites counts the writes of ConfigMaps.
func (c *Cluster) StatusWrites() int {
	return len(slices.DeleteFunc(c.fake.Actions(), func(action clienttesting.Action) bool { return !action.Matches("patch", "configmaps") }))
}

// FailStatus has each call for a ConfigMap fail with what fail returns for its verb.
func (c *Cluster) FailStatus(fail func(verb string) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failStatus, c.lacksRights = fail, false
}

// ForbidStatus takes away the rights to ConfigMaps, until FailStatus is called.
func (c *Cluster) ForbidStatus() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lacksRights = true
	c.failStatus = func(string) error { return apierrors.NewForbidden(v1.Resource("configmaps"), "", errors.New("RBAC")) }
}

func (c *Cluster) reviewAccess(clienttesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return true, &authorizationv1.SelfSubjectAccessReview{Status: authorizationv1.SubjectAccessReviewStatus{Allowed: !c.lacksRights}}, nil
}

// serveConfigMap gives ConfigMaps resource versions, which client-go's fake lacks. For the
// status, a merge patch does the same as an apply.
func (c *Cluster) serveConfigMap(action clienttesting.Action) (bool, runtime.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failStatus != nil {
		if err := c.failStatus(action.GetVerb()); err != nil {
			return true, nil, err
		}
	}
	patch, isPatch := action.(clienttesting.PatchActionImpl)
	if !isPatch {
		return false, nil, nil
	}
	var sent v1.ConfigMap
	if err := json.Unmarshal(patch.Patch, &sent); err != nil {
		return true, nil, err
	}
	tracker := c.fake.Tracker()
	// This fails if the ConfigMap is there, which is as good.
	_ = tracker.Create(patch.Resource, &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: patch.Namespace, Name: patch.Name}}, patch.Namespace)
	stored, err := tracker.Get(patch.Resource, patch.Namespace, patch.Name)
	if err != nil {
		return true, nil, err
	}
	if version := stored.(*v1.ConfigMap).ResourceVersion; version != "" && sent.ResourceVersion != "" && sent.ResourceVersion != version {
		return true, nil, apierrors.NewConflict(patch.Resource.GroupResource(), patch.Name, errors.New("the ConfigMap has changed"))
	}
	c.version++
	sent.ResourceVersion, patch.PatchType = fmt.Sprint(c.version), types.MergePatchType
	if patch.Patch, err = json.Marshal(sent); err != nil {
		return true, nil, err
	}
	return clienttesting.ObjectReaction(tracker)(patch)
}
