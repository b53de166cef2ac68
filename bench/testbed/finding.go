package testbed

// A Finding is a fault that a harness found in the system under test, as opposed to an error
// that kept the harness from running.
type Finding struct{ Err error }

func (f Finding) Error() string { return f.Err.Error() }
func (f Finding) Unwrap() error { return f.Err }

// ExitCode is the exit status of a command that ends with this finding.
func (Finding) ExitCode() int { return 1 }
