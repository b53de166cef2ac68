package testbed

import "syscall"

// tiedToParent has the kernel kill the child when we die, however we die. Its own process
// group keeps the terminal's Ctrl-C from reaching it before we have shut down in order.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
