package fakeaws

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// AssumedAccessKey starts the keys of an assumed role. The keys that IRSA and Pod
// Identity get start with the token that the pod showed.
const AssumedAccessKey = "ASSUMEDROLEKEY"

const (
	containerPath    = "/v1/credentials"
	metadataDisabled = "AWS_EC2_METADATA_DISABLED=true"
)

// Env returns the settings that send the SDK to an endpoint and nowhere else.
func Env(endpoint string) []string {
	return envWith(endpoint, "AWS_ACCESS_KEY_ID=dummy", "AWS_SECRET_ACCESS_KEY=dummy")
}

// WebIdentityEnv is Env for a pod with IRSA, whose dummy token is in the file.
func WebIdentityEnv(endpoint, tokenFile string) []string {
	return envWith(endpoint, "AWS_ROLE_ARN=arn:aws:iam::111122223333:role/labeler", "AWS_WEB_IDENTITY_TOKEN_FILE="+tokenFile)
}

// ContainerEnv is Env for a pod with EKS Pod Identity, whose dummy token is in
// the file. The endpoint stands in for the agent too.
func ContainerEnv(endpoint, tokenFile string) []string {
	return envWith(endpoint, "AWS_CONTAINER_CREDENTIALS_FULL_URI="+endpoint+containerPath, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE="+tokenFile)
}

func envWith(endpoint string, credentials ...string) []string {
	return append(credentials,
		"AWS_ENDPOINT_URL="+endpoint,
		// The SDK builds the STS client behind IRSA before it reads the setting above.
		"AWS_ENDPOINT_URL_STS="+endpoint,
		// A request that is still meant for a real host ends at this closed port.
		"HTTPS_PROXY=http://127.0.0.1:1", "HTTP_PROXY=http://127.0.0.1:1", "NO_PROXY=127.0.0.1",
		metadataDisabled,
		"AWS_REGION="+Region,
		"AWS_CONFIG_FILE=/dev/null",
		"AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	)
}

// credentials has the XML of STS, and the JSON of the Pod Identity agent.
type credentials struct {
	AccessKeyID     string `xml:"AccessKeyId" json:"AccessKeyId"`
	SecretAccessKey string
	SessionToken    string `json:"Token"`
	Expiration      time.Time
}

func (s *Server) issueLocked(prefix string) credentials {
	key := fmt.Sprint(prefix, "-", len(s.expiry))
	s.expiry[key] = time.Now().Add(cmp.Or(s.knobs.CredentialLifetime, time.Hour)).UTC()
	return credentials{AccessKeyID: key, SecretAccessKey: "dummy", SessionToken: "dummy", Expiration: s.expiry[key]}
}

func (a *account) hasExpired(accessKey string) bool {
	expiry, temporary := a.expiry[accessKey]
	return temporary && time.Now().After(expiry)
}

func (s *Server) assumeRole(request, Knobs) (response, *apiError) {
	return struct {
		envelope
		Credentials credentials `xml:"AssumeRoleResult>Credentials"`
	}{Credentials: s.issueLocked(AssumedAccessKey)}, nil
}

func (s *Server) assumeRoleWithWebIdentity(r request, _ Knobs) (response, *apiError) {
	return struct {
		envelope
		Credentials credentials `xml:"AssumeRoleWithWebIdentityResult>Credentials"`
	}{Credentials: s.issueLocked(r.Get("WebIdentityToken"))}, nil
}

func (s *Server) serveContainerCredentials(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s.issueLocked(r.Header.Get("Authorization"))) // An error means that the caller has gone.
}
