package node

import "golang.org/x/sys/unix"

// bootID changes when the machine restarts.
func bootID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }
