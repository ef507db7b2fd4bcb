// Package fakeaws is an EC2, Auto Scaling and STS endpoint for the real SDK to
// call on loopback. It has the documented limits of the real ones, and knobs for
// the ways in which they fail.
package fakeaws

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// What every instance of the fake belongs to.
const (
	Region    = "us-east-1"
	ClusterID = "demo"
	VPC       = "vpc-0a1b2c3d4e5f60718"
	Subnet    = "subnet-0aaaaaaaaaaaaaaaa"
)

// Codes for Knobs.Fail.
const (
	Throttled    = "RequestLimitExceeded"
	Unauthorized = "UnauthorizedOperation"
	Internal     = "InternalError"
	Expired      = "ExpiredToken"
	// Hang answers nothing until the caller gives up or the knobs change.
	Hang = "hang"
)

// Knobs change how the server behaves.
type Knobs struct {
	Latency time.Duration
	// Buckets turns on EC2's token buckets.
	Buckets bool
	// PageSize shortens pages, and puts an empty one after the first.
	PageSize int
	// VagueErrors leaves the IDs out of NotFound messages.
	VagueErrors bool
	// Fail returns the error code for a call, or "" to serve it.
	Fail func(Call) string
}

// Call is one request that the server received.
type Call struct {
	Action string
	// Ours is set for the labeler's and tagger's calls, and not the stock cloud's.
	Ours bool
	// IDs has the instances or resources named, directly or in a filter.
	IDs  []string
	Tags map[string]string
	// Continued is set on a request for a later page.
	Continued bool
	Header    http.Header
	// Code is the error that it was answered with.
	Code string
}

// Server is the fake. Its methods are safe for concurrent use.
type Server struct {
	http *httptest.Server

	mu      sync.Mutex
	knobs   Knobs
	changed chan struct{}
	buckets map[string]*rate.Limiter
	calls   []Call
	account
}

// Start serves on a free port of 127.0.0.1.
func Start() *Server {
	s := &Server{changed: make(chan struct{}), buckets: map[string]*rate.Limiter{}, account: newAccount()}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

// Close stops the server.
func (s *Server) Close() {
	s.Set(Knobs{})
	s.http.CloseClientConnections()
	s.http.Close()
}

// URL is the server's endpoint.
func (s *Server) URL() string { return s.http.URL }

// Env returns the settings that send the SDK to an endpoint and nowhere else.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint,
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=dummy",
		"AWS_SECRET_ACCESS_KEY=dummy",
		"AWS_REGION=" + Region,
		"AWS_CONFIG_FILE=/dev/null",
		"AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// Set replaces the knobs, and fails the calls that hang.
func (s *Server) Set(knobs Knobs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.knobs = knobs
	close(s.changed)
	s.changed = make(chan struct{})
}

// FailOurs returns a Knobs.Fail that fails our calls of the actions, or all of
// our calls if none is given.
func FailOurs(code string, actions ...string) func(Call) string {
	return func(call Call) string {
		if call.Ours && (len(actions) == 0 || slices.Contains(actions, call.Action)) {
			return code
		}
		return ""
	}
}

// Calls returns every call so far.
func (s *Server) Calls() []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// OurCalls returns our calls of the actions, or all of ours if none is given.
func (s *Server) OurCalls(actions ...string) []Call {
	selected := FailOurs("selected", actions...)
	return slices.DeleteFunc(s.Calls(), func(call Call) bool { return selected(call) == "" })
}

// apiError is an error answer.
type apiError struct{ code, message string }

// response is the body of an answer, for encoding/xml.
type response interface{ isResponse() }

// envelope makes a response of the struct that embeds it.
type envelope struct{}

func (envelope) isResponse() {}

// request is the form of a Query API call.
type request struct{ url.Values }

func (r request) list(name string) []string {
	var values []string
	for i := 1; r.Has(name + "." + strconv.Itoa(i)); i++ {
		values = append(values, r.Get(name+"."+strconv.Itoa(i)))
	}
	return values
}

func (r request) filters() map[string][]string {
	filters := map[string][]string{}
	for i := 1; r.Has(fmt.Sprintf("Filter.%d.Name", i)); i++ {
		filters[r.Get(fmt.Sprintf("Filter.%d.Name", i))] = r.list(fmt.Sprintf("Filter.%d.Value", i))
	}
	return filters
}

// tags also returns the keys that came without a value.
func (r request) tags() (tags map[string]string, valueless []string) {
	tags = map[string]string{}
	for i := 1; r.Has(fmt.Sprintf("Tag.%d.Key", i)); i++ {
		key, value := r.Get(fmt.Sprintf("Tag.%d.Key", i)), fmt.Sprintf("Tag.%d.Value", i)
		if tags[key] = r.Get(value); !r.Has(value) {
			valueless = append(valueless, key)
		}
	}
	return tags, valueless
}

func (s *Server) serve(w http.ResponseWriter, httpRequest *http.Request) {
	if err := httpRequest.ParseForm(); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r := request{httpRequest.Form}
	filters := r.filters()
	call := Call{
		Action:    r.Get("Action"),
		Ours:      strings.Contains(httpRequest.UserAgent(), "aws-node-labeler"),
		IDs:       slices.Concat(r.list("InstanceId"), r.list("ResourceId"), filters["instance-id"], filters["resource-id"]),
		Continued: r.Has("NextToken"),
		Header:    httpRequest.Header,
	}
	call.Tags, _ = r.tags()

	s.mu.Lock()
	knobs, changed := s.knobs, s.changed
	s.mu.Unlock()
	if knobs.Fail != nil {
		call.Code = knobs.Fail(call)
	}
	body, failure := s.dispatch(r, call, knobs)

	wait := time.After(knobs.Latency)
	if call.Code == Hang {
		wait, failure = nil, &apiError{code: Internal}
	} else {
		changed = nil
	}
	select {
	case <-wait:
	case <-changed:
	case <-httpRequest.Context().Done():
		return
	}
	if failure != nil {
		writeError(w, call.Action, failure)
		return
	}
	// An error here means that the caller has gone.
	_ = xml.NewEncoder(w).EncodeElement(body, xml.StartElement{Name: xml.Name{Local: call.Action + "Response"}})
}

func (s *Server) dispatch(r request, call Call, knobs Knobs) (body response, failure *apiError) {
	handler := map[string]func(request, Knobs) (response, *apiError){
		"DescribeInstances":         s.describeInstances,
		"DescribeInstanceTypes":     s.describeInstanceTypes,
		"DescribeInstanceTopology":  s.describeInstanceTopology,
		"DescribeAvailabilityZones": s.describeAvailabilityZones,
		"DescribeTags":              s.describeTags,
		"CreateTags":                s.createTags,
		"DeleteTags":                s.deleteTags,
		"DescribeAutoScalingGroups": s.describeAutoScalingGroups,
		"AssumeRole":                s.assumeRole,
	}[call.Action]

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case call.Code != "":
		failure = &apiError{code: call.Code, message: "injected by the test"}
	case handler == nil:
		failure = &apiError{code: "InvalidAction", message: call.Action + " is not part of this fake"}
	case knobs.Buckets && !s.bucket(call.Action).Allow():
		failure = &apiError{code: Throttled, message: "Request limit exceeded."}
	default:
		body, failure = handler(r, knobs)
	}
	if failure != nil {
		call.Code = failure.code
	}
	s.calls = append(s.calls, call)
	return body, failure
}

func (s *Server) bucket(action string) *rate.Limiter {
	if s.buckets[action] == nil {
		refill := rate.Limit(10)
		if strings.HasPrefix(action, "Describe") {
			refill = 20
		}
		s.buckets[action] = rate.NewLimiter(refill, 100)
	}
	return s.buckets[action]
}

// writeError uses EC2's format, or that of the other Query APIs.
func writeError(w http.ResponseWriter, action string, failure *apiError) {
	code, status := failure.code, http.StatusBadRequest
	switch code {
	case Throttled:
		status = http.StatusServiceUnavailable
	case Internal:
		status = http.StatusInternalServerError
	case Unauthorized:
		status = http.StatusForbidden
	}
	format := "<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors><RequestID>%d</RequestID></Response>"
	if action == "DescribeAutoScalingGroups" || action == "AssumeRole" {
		format = "<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error><RequestId>%d</RequestId></ErrorResponse>"
		code = strings.NewReplacer(Throttled, "Throttling", Unauthorized, "AccessDenied").Replace(code)
	}
	var message strings.Builder
	_ = xml.EscapeText(&message, []byte(failure.message)) // A Builder does not fail.
	w.WriteHeader(status)
	fmt.Fprintf(w, format, code, message.String(), time.Now().UnixNano())
}

// page returns the part of items that the request's token asks for, and the
// next token. limit is the request's own page size, or 0.
func page[T any](items []T, r request, limit int, knobs Knobs) ([]T, string) {
	token := r.Get("NextToken")
	if after, empty := strings.CutPrefix(token, "empty:"); empty {
		return nil, after
	}
	start, _ := strconv.Atoi(token)
	items = items[min(start, len(items)):]
	if knobs.PageSize > 0 && (limit == 0 || knobs.PageSize < limit) {
		limit = knobs.PageSize
	}
	if limit == 0 || len(items) <= limit {
		return items, ""
	}
	next := strconv.Itoa(start + limit)
	if knobs.PageSize > 0 && start == 0 {
		next = "empty:" + next
	}
	return items[:limit], next
}
