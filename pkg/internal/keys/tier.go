// Package keys is about the keys of a Node: how labels, annotations and taints are written, and
// which of them are within the product's reach.
package keys

import (
	"errors"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kubeletapis "k8s.io/kubelet/pkg/apis"
)

const (
	// Namespace is the label namespace that belongs wholly to the labeler.
	Namespace = "tags.ec2.aws.amazon.com/"

	// SealDomain holds the label that vouches for the ownership record.
	// NodeRestriction keeps kubelets out of it.
	SealDomain = "node-labeler." + v1.LabelNamespaceNodeRestriction

	roleDomain     = "node-role.kubernetes.io"
	kopsRoleDomain = "node-role.kops.k8s.io"
)

// Tier says what it takes to set a label key.
type Tier int

const (
	// Ordinary keys can be set by any tag or rule that the policy reads.
	Ordinary Tier = iota
	// Restricted keys are set only when an allowed prefix or a rule names them.
	Restricted
	// Protected keys are never set, changed or removed.
	Protected
)

var (
	// controlPlaneRoles are the roles of kubeadm, Talos, kOps, RKE1, RKE2, k3s
	// and OpenShift.
	controlPlaneRoles = []string{
		"control-plane", "controlplane", "master", "etcd", "api-server", "scheduler", "kube-controller-manager",
	}

	// roleByValueKeys name a role in their value.
	roleByValueKeys = []string{"kubernetes.io/role", "node.k0sproject.io/role"}

	controlPlaneKeys = []string{"kops.k8s.io/kops-controller-pki", "node.kubernetes.io/microk8s-controlplane"}

	// protectedKeys belong to the kubelet or the stock controllers.
	protectedKeys = []string{
		v1.LabelHostname,
		v1.LabelOSStable,
		v1.LabelArchStable,
		v1.LabelWindowsBuild,
		v1.LabelInstanceType,
		v1.LabelInstanceTypeStable,
		"beta.kubernetes.io/os",
		"beta.kubernetes.io/arch",
		"k8s.io/cloud-provider-aws",
	}

	// protectedDomains include their subdomains.
	protectedDomains = []string{
		kopsRoleDomain,
		"topology.kubernetes.io",
		"failure-domain.beta.kubernetes.io",
		"topology.k8s.aws",
		"eks.amazonaws.com",
		"karpenter.sh",
		"karpenter.k8s.aws",
		SealDomain,
	}
	protectedAnnotationDomains = []string{
		SealDomain, "node.alpha.kubernetes.io", "kubeadm.alpha.kubernetes.io", "storage.alpha.kubernetes.io",
		"kubelet.kubernetes.io", "kubeadm.kubernetes.io", "volumes.kubernetes.io", "volume.kubernetes.io",
	}

	// Drivers set these labels from the hardware that they find.
	discoveredStarts = []string{"nvidia.com/cuda.", "nvidia.com/gpu.compute."}
	discoveredKeys   = []string{
		"vpc.amazonaws.com/has-trunk-attached",
		"nvidia.com/gpu.product", "nvidia.com/gpu.count", "nvidia.com/gpu.memory", "nvidia.com/gpu.family", "nvidia.com/gpu.machine",
	}
)

// TierOf returns the tier of a label or taint, whatever its letter case.
func TierOf(key, value string) Tier {
	key = strings.ToLower(key)
	domain, _ := Split(key)
	switch {
	case slices.Contains(protectedKeys, key), IsWithin(domain, protectedDomains...), MarksControlPlane(key, value):
		return Protected
	case IsWithin(domain, "kubernetes.io", "k8s.io"):
		return Restricted
	default:
		return Ordinary
	}
}

// IsProtectedAnnotation reports whether the annotation belongs to the kubelet, kubeadm,
// CSI or this product.
func IsProtectedAnnotation(key string) bool {
	domain, _ := Split(strings.ToLower(key))
	return domain+"/" == Namespace || domain == "alpha.kubernetes.io" || IsWithin(domain, protectedAnnotationDomains...)
}

// MarksControlPlane reports whether some distribution takes the label to mean
// that the Node is part of the control plane.
func MarksControlPlane(key, value string) bool {
	key, value = strings.ToLower(key), strings.ToLower(value)
	domain, name := Split(key)
	return slices.Contains(controlPlaneKeys, key) || IsWithin(domain, kopsRoleDomain) ||
		domain == roleDomain && slices.Contains(controlPlaneRoles, name) ||
		slices.Contains(roleByValueKeys, key) && slices.Contains(controlPlaneRoles, value)
}

// IsCSITopology reports whether a CSI driver sets the label from where the machine
// is, as with topology.ebs.csi.aws.com/zone.
func IsCSITopology(key string) bool {
	domain, _ := Split(strings.ToLower(key))
	parts := strings.Split(domain, ".")
	return parts[0] == "topology" && slices.Contains(parts, "csi")
}

// IsDiscovered reports whether a driver on the Node sets the label from the
// hardware that it finds.
func IsDiscovered(key string) bool {
	domain, _ := Split(key)
	return IsWithin(domain, "feature.node.kubernetes.io") || HasAnyPrefix(key, discoveredStarts...) || slices.Contains(discoveredKeys, key)
}

// InNamespace reports whether the key is in the labeler's own namespace.
func InNamespace(key string) bool {
	return strings.HasPrefix(key, Namespace)
}

// CheckKey says briefly why the API server would refuse a label or taint key.
func CheckKey(key string) error {
	if len(validation.IsQualifiedName(key)) == 0 {
		return nil
	}
	return errors.New("a key is an optional lowercase domain and '/', then 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end")
}

// CheckValue says briefly why the API server would refuse a label or taint value.
func CheckValue(value string) error {
	if len(validation.IsValidLabelValue(value)) == 0 {
		return nil
	}
	return errors.New("a value is up to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end")
}

// Split returns an empty domain for a key that has none.
func Split(key string) (domain, name string) {
	if domain, name, ok := strings.Cut(key, "/"); ok {
		return domain, name
	}
	return "", key
}

// IsWithin reports whether domain is one of parents, or below one.
func IsWithin(domain string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool {
		rest, ok := strings.CutSuffix(domain, parent)
		return ok && (rest == "" || strings.HasSuffix(rest, "."))
	})
}

// HasAnyPrefix reports whether a key starts with one of the prefixes.
func HasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// IsGuarded reports whether the key is restricted and is not one that a kubelet may set.
func IsGuarded(key string) bool {
	return TierOf(key, "") == Restricted && !kubeletapis.IsKubeletLabel(key)
}
