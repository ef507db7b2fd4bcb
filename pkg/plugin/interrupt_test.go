package plugin

import (
	"context"
	"errors"
	"io"
	"testing"
)

func TestAnInterruptEndsTheReadOfStandardInput(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	silent, writer := io.Pipe()
	defer writer.Close()
	cmd := newCommand()
	cmd.SetArgs([]string{"plan", "-f", "-", "--node-labeler-cluster-id=demo"})
	cmd.SetIn(silent)
	go func() {
		// The write returns once the command is reading.
		_, _ = writer.Write([]byte("{"))
		interrupt()
	}()
	if err := cmd.ExecuteContext(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
