package fakeaws

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
)

// StartMetadata serves the instance metadata service of one instance, on a free port of 127.0.0.1.
func StartMetadata(own Instance) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, r *http.Request) {
		const lifetime = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
		w.Header().Set(lifetime, r.Header.Get(lifetime))
		fmt.Fprint(w, "dummy")
	})
	mux.HandleFunc("GET /latest/meta-data/instance-id", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, own.ID)
	})
	mux.HandleFunc("GET /latest/dynamic/instance-identity/document", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"instanceId":%q,"region":%q,"availabilityZone":%q}`, own.ID, Region, own.Zone)
	})
	return httptest.NewServer(mux)
}

// MetadataEnv is Env with the instance metadata service at a stand-in from StartMetadata.
func MetadataEnv(endpoint string, metadata *httptest.Server) []string {
	settings := slices.DeleteFunc(Env(endpoint), func(setting string) bool { return setting == metadataDisabled })
	return append(settings, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+metadata.URL)
}
