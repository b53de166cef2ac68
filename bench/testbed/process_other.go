//go:build !linux

package testbed

import "syscall"

// tiedToParent leaves the child in our process group. There is no parent-death signal here,
// so the terminal's Ctrl-C has to reach the child by itself.
func tiedToParent() *syscall.SysProcAttr { return nil }
