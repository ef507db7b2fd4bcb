// Publish pushes a release to a registry: an image for each Kubernetes minor, their SBOMs, and
// a chart that pins them. `make publish` builds the binaries and then runs it, at the top of the
// repository, with helm, syft and cosign on the PATH.
//
// It is built on the library behind ko, because ko itself cannot start from an empty image or
// put the binary at the path that the stock image has.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// release says what to publish, and where.
type release struct {
	// source is the top of the repository.
	source string
	// binaries holds MINOR/OS/ARCH/aws-cloud-controller-manager for each build.
	binaries string
	// registry is a host, and perhaps a path under it.
	registry        string
	version, commit string
	time            time.Time
	// key is the key for cosign. Without one, nothing is signed.
	key string
}

func main() {
	r := release{source: "."}
	flag.StringVar(&r.binaries, "binaries", "", "Directory that holds MINOR/OS/ARCH/"+command+" for each build.")
	flag.StringVar(&r.registry, "registry", "", "Where to push, such as registry.example.com/platform.")
	flag.StringVar(&r.version, "version", "", "The release's version, such as v1.2.3.")
	flag.StringVar(&r.commit, "commit", "", "The commit that the binaries were built from.")
	flag.StringVar(&r.key, "key", "", "The key to sign with, in any form that cosign takes.")
	seconds := flag.Int64("time", 0, "The time to put on everything, in Unix seconds.")
	checkOnly := flag.Bool("check", false, "Only check the version, the key and the right to push, which needs no binaries.")
	flag.Parse()
	r.time = time.Unix(*seconds, 0).UTC()

	// An interrupt ends the work through the context, so that the temporary files are removed.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := r.check(ctx)
	if err == nil && !*checkOnly {
		err = r.publish(ctx, os.Stdout)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

// run returns a program's output. If the program fails, the error has what it said.
func run(ctx context.Context, program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "SYFT_CHECK_FOR_APP_UPDATE=false")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running %s %s: %w: %s", program, args[0], err, strings.TrimSpace(stderr.String()))
	}
	return out, nil
}
