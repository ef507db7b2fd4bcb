package harness

import "syscall"

// processAttributes has the kernel end a child whose parent was killed. Its own
// process group keeps a Ctrl-C from reaching it before the parent can clean up.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
