// Package harness runs a real Kubernetes control plane and the product's real
// binaries, all on 127.0.0.1. The tests, the demo and the benchmark share it.
package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Commands that Build can build.
const (
	ManagerCommand = "./cmd/aws-cloud-controller-manager"
	PluginCommand  = "./cmd/kubectl-node_labeler"
	StockCommand   = "k8s.io/cloud-provider-aws/cmd/aws-cloud-controller-manager"
)

// Root returns the repository's top directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("not inside the repository (%w)", os.ErrNotExist)
}

// Tool returns the directory of a tool of hack/tool.sh, installing it if need be.
func Tool(ctx context.Context, name string) (string, error) {
	return runInRoot(ctx, "hack/tool.sh", name)
}

// Build builds a command with the caller's Go settings, and returns its path.
// Under the race detector, the product's commands get it too.
func Build(ctx context.Context, command string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	dir, flags := "bin", []string{"build"}
	if command == StockCommand {
		dir = "bin/stock"
	}
	if raceDetector {
		dir, flags = dir+"/race", append(flags, "-race")
	}
	path := filepath.Join(root, dir, filepath.Base(command))
	_, err = runInRoot(ctx, "go", append(flags, "-o", path, command)...)
	return path, err
}

func runInRoot(ctx context.Context, program string, args ...string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = root, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("running %s: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}
