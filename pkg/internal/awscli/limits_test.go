package awscli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func TestInputPastALimitIsRefused(t *testing.T) {
	add := func(r io.Reader) error { return NewDump(&policy.Policy{}, nil).Add(r) }
	var wide strings.Builder
	for i := range maxDumpFields + 1 {
		fmt.Fprintf(&wide, "field%d: x\n", i)
	}
	nested := strings.Repeat("[", 9000) + `"` + strings.Repeat("x", 500<<10) + `"` + strings.Repeat("]", 9000)
	for input, want := range map[string]string{
		nested: "limit of 32 levels", "a: " + nested: "limit of 32 levels", wide.String(): "limit of 1000 fields",
		"[" + strings.Repeat("0,", maxDumpValues) + "0]":                                               "limit of 16000000 values",
		`{"apiVersion": "v1", "kind": "Pod", "x": [` + strings.Repeat("{},", maxObjectValues) + "{}]}": "a Kubernetes object is too large",
		"a: " + strings.Repeat("x", maxYAMLSize):                                                       "limit of 16 MiB for YAML",
		strings.Repeat(`{"InstanceId": "i-01234567"}`, maxThings+2):                                    "limit of 250000 instances",
	} {
		if err := add(strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: got %v, want %q", input, err, want)
		}
	}
	brackets := `{"InstanceId": "i-01234567", "Tags": [{"Key": "a", "Value": "\"` + strings.Repeat("[", 100) + `"}]}`
	if err := add(strings.NewReader(brackets)); err != nil {
		t.Errorf("brackets in a tag were taken for nesting: %v", err)
	}

	// The file is sparse, so it takes no room.
	path := filepath.Join(t.TempDir(), "huge.json")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, MaxDumpSize+1)); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := add(file); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
