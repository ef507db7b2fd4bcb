package harness

import (
	"io"
	"net"
)

// Forward passes each connection on to the address that target returns, until the listener is
// closed. While that is "", it hangs up, like a Service with no ready pod.
func Forward(listener net.Listener, target func() string) {
	for {
		caller, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer caller.Close()
			if address := target(); address != "" {
				connect(caller, address)
			}
		}()
	}
}

// connect returns once the server has hung up. Any error shows to the caller as a broken connection.
func connect(caller net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, caller)
	}()
	_, _ = io.Copy(caller, server)
}
