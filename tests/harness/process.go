package harness

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

const startTimeout = 2 * time.Minute

// Process is a running program whose output goes to a file.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

// Command returns a command that sees env and nothing of the caller's
// environment, so that no AWS or kube configuration of the user's reaches it.
func Command(ctx context.Context, home string, env []string, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append([]string{"HOME=" + home}, env...)
	cmd.Dir, cmd.SysProcAttr = home, processAttributes()
	return cmd
}

// StartProcess starts a program in dir. It runs until Kill.
func StartProcess(dir string, env []string, path string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(dir, filepath.Base(path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{cmd: Command(context.Background(), dir, env, path, args...), logPath: log.Name(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // The log tells how it ended.
		close(p.exited)
	}()
	return p, nil
}

// Kill sends SIGKILL and waits. It does nothing on a nil or ended Process.
func (p *Process) Kill() {
	if p != nil {
		_ = p.cmd.Process.Kill() // This fails only if it has ended.
		<-p.exited
	}
}

// Terminate sends SIGTERM, and returns the exit code once the program has ended.
func (p *Process) Terminate() int {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // This fails only if it has ended.
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Exited reports whether the program has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// PID is the program's process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the program has written.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Tail returns the end of the log.
func (p *Process) Tail() string {
	lines := strings.Split(p.Log(), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// WaitUntil waits for ready to return nil, for as long as the program runs.
func (p *Process) WaitUntil(ctx context.Context, ready func() error) error {
	var last error
	err := Poll(ctx, startTimeout, func() error {
		if last = ready(); p.Exited() {
			last = errors.New("it exited")
			return nil
		}
		return last
	})
	if err != nil || last != nil {
		return fmt.Errorf("starting %s: %w\n%s", filepath.Base(p.cmd.Path), last, p.Tail())
	}
	return nil
}

// Poll calls check until it returns nil, and returns its last error otherwise.
func Poll(ctx context.Context, timeout time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

var (
	portBase  = rand.Int32N(10000)
	portCount atomic.Int32
)

// FreePort returns a port of 127.0.0.1 that nobody listens on. It lies below the
// range that the kernel hands out, so no connection takes it in the meantime.
func FreePort() int {
	for {
		port := 20000 + int(portBase+portCount.Add(1))%10000
		if listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil {
			listener.Close()
			return port
		}
	}
}
