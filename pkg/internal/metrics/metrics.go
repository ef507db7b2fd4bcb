// Package metrics defines all that the product adds to the stock /metrics
// endpoint. No metric has a label for each Node.
package metrics

import "k8s.io/component-base/metrics"

const namespace = "node_labeler"

// Metrics records nothing until its Collectors are registered.
type Metrics struct {
	TimeToLabel     *metrics.Histogram
	Nodes           *metrics.GaugeVec
	Changes         *metrics.CounterVec
	HeldNodes       *metrics.Gauge
	SkippedTags     *metrics.GaugeVec
	AWSCalls        *metrics.CounterVec
	ResyncAge       *metrics.Gauge
	WebhookRequests *metrics.CounterVec
	Warnings        *metrics.CounterVec
	CacheEntries    *metrics.GaugeVec

	// Collectors and Reference each list all of the above.
	Collectors []metrics.Registerable
	Reference  []Description
}

// Description is a row of the metrics reference.
type Description struct {
	Name, Type, Help string
	Labels           []string
}

// New defines the metrics.
func New() *Metrics {
	m := &Metrics{}
	m.TimeToLabel = m.histogram("time_to_label_seconds",
		"Time from a Node's registration until it had its planned labels.", metrics.ExponentialBuckets(0.05, 2, 14))
	m.Nodes = m.gaugeVec("nodes",
		"Nodes by what the labeler has made of them. States: labelled, pending, held, unknown (the instance cannot be read), identity-mismatch, paused, other. A held Node that is unknown or fails the identity check counts as that.", "state")
	m.Changes = m.counterVec("changes_total",
		"Changes to running Nodes. Kinds: label, annotation, taint. Actions: add, change, remove.", "kind", "action")
	m.HeldNodes = m.gauge("held_nodes",
		"Nodes that carry a hold or, in-process, are still uninitialized.")
	m.SkippedTags = m.gaugeVec("skipped_tags",
		"Selected tags and rule entries that are not applied, summed over Nodes. Reasons: invalid-key, invalid-value, invalid-taint, misspelt, would-evict, protected, denied, not-allowed.", "reason")
	m.AWSCalls = m.counterVec("aws_calls_total",
		"Requests to EC2, Auto Scaling and EKS by the labeler and the tagger, retries included. Results: success, throttled, denied, not-found, error.", "action", "result")
	m.ResyncAge = m.gauge("resync_age_seconds",
		"Time since all that a resync reads was last read without a failed call. 0 on a standby replica, and when resync is off.")
	m.WebhookRequests = m.counterVec("webhook_requests_total",
		"Admission requests. Results: labelled, held (the hold alone), passed, malformed.", "result")
	m.Warnings = m.counterVec("warnings_total",
		"Warning Events raised, by Event reason.", "reason")
	m.CacheEntries = m.gaugeVec("cache_entries",
		"Instances or Nodes that each cache holds state for. Caches: instances, labeler, tagger, events.", "cache")
	return m
}

func (m *Metrics) histogram(name, help string, buckets []float64) *metrics.Histogram {
	opts := &metrics.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets, StabilityLevel: metrics.ALPHA}
	return add(m, metrics.NewHistogram(opts), Description{Type: "histogram", Help: help})
}

func (m *Metrics) gauge(name, help string) *metrics.Gauge {
	opts := &metrics.GaugeOpts{Namespace: namespace, Name: name, Help: help, StabilityLevel: metrics.ALPHA}
	return add(m, metrics.NewGauge(opts), Description{Type: "gauge", Help: help})
}

func (m *Metrics) gaugeVec(name, help string, labels ...string) *metrics.GaugeVec {
	opts := &metrics.GaugeOpts{Namespace: namespace, Name: name, Help: help, StabilityLevel: metrics.ALPHA}
	return add(m, metrics.NewGaugeVec(opts, labels), Description{Type: "gauge", Help: help, Labels: labels})
}

func (m *Metrics) counterVec(name, help string, labels ...string) *metrics.CounterVec {
	opts := &metrics.CounterOpts{Namespace: namespace, Name: name, Help: help, StabilityLevel: metrics.ALPHA}
	return add(m, metrics.NewCounterVec(opts, labels), Description{Type: "counter", Help: help, Labels: labels})
}

func add[T metrics.Registerable](m *Metrics, collector T, description Description) T {
	description.Name = collector.FQName()
	m.Collectors = append(m.Collectors, collector)
	m.Reference = append(m.Reference, description)
	return collector
}
