package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"
)

const (
	startTimeout = time.Minute
	stopTimeout  = time.Minute
	logTailLines = 20
)

// A Process is a child that can be killed, paused and started again with the same arguments.
type Process struct {
	Name    string
	LogPath string // standard output and error of all its runs

	argv  []string
	ready func(context.Context) error

	mu     sync.Mutex
	latest *run
}

// A run is one life of a Process.
type run struct {
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited closes
}

// Start launches the process and waits until it is ready to serve.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(); err != nil {
		return err
	}
	return p.WaitReady(ctx)
}

// Restart kills the process if it is running, and starts it again.
func (p *Process) Restart(ctx context.Context) error {
	p.Kill()
	return p.Start(ctx)
}

// Launch starts the process without waiting for it to become ready.
func (p *Process) Launch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.latest.alive() {
		return fmt.Errorf("%s is already running", p.Name)
	}
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	defer log.Close()

	r := &run{cmd: command(p.argv[0], p.argv[1:]...), exited: make(chan struct{})}
	r.cmd.Stdout, r.cmd.Stderr = log, log
	started := make(chan error)
	go r.supervise(started)
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	p.latest = r
	return nil
}

// command prepares a child. It gets none of our OUTRIGGER_* variables, which would act as its flags.
func command(binary string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OUTRIGGER_") })
	cmd.SysProcAttr = tiedToParent()
	return cmd
}

func (r *run) supervise(started chan<- error) {
	// Linux sends the parent-death signal when the forking thread ends, so keep it for the child's life.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	forking.Lock()
	err := r.cmd.Start()
	forking.Unlock()
	started <- err
	if err == nil {
		r.err = r.cmd.Wait()
		close(r.exited)
	}
}

func (r *run) alive() bool { return r != nil && !isClosed(r.exited) }

func (p *Process) current() *run {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest
}

// WaitReady waits until the process serves. It gives up at once if the process exits.
func (p *Process) WaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	err := Until(ctx, func() error {
		if !p.Running() {
			return GiveUp(errors.New("it exited"))
		}
		return p.ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.Name, err, p.LogTail(logTailLines))
	}
	return nil
}

// Running reports whether the process is alive, paused or not.
func (p *Process) Running() bool { return p.current().alive() }

// CheckRunning returns an error with the process's last words if it has exited.
func (p *Process) CheckRunning() error {
	if !p.Running() {
		return fmt.Errorf("%s is not running; its log ends:\n%s", p.Name, p.LogTail(logTailLines))
	}
	return nil
}

// PID is the process id of the latest run, or 0 before the first.
func (p *Process) PID() int {
	if r := p.current(); r != nil {
		return r.cmd.Process.Pid
	}
	return 0
}

// Kill is kill -9, and returns once the process is gone. It does nothing to one that has already exited.
func (p *Process) Kill() {
	if r := p.current(); r != nil {
		_ = r.cmd.Process.Kill() // fails only if it has exited
		<-r.exited
	}
}

// Terminate sends SIGTERM and waits. Anything but a timely exit with status 0 is an error.
func (p *Process) Terminate(ctx context.Context) error {
	r := p.current()
	if err := p.signal(syscall.SIGTERM); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	select {
	case <-r.exited:
		if r.err != nil {
			return fmt.Errorf("%s after SIGTERM: %w\n%s", p.Name, r.err, p.LogTail(logTailLines))
		}
		return nil
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("%s did not exit after SIGTERM: %w", p.Name, ctx.Err())
	}
}

// Pause freezes the process. Its connections stay open and the kernel goes on queueing their bytes.
func (p *Process) Pause() error { return p.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.signal(syscall.SIGCONT) }

func (p *Process) signal(sig syscall.Signal) error {
	if err := p.CheckRunning(); err != nil {
		return err
	}
	if err := p.current().cmd.Process.Signal(sig); err != nil {
		return fmt.Errorf("signal %s: %w", p.Name, err)
	}
	return nil
}

// CPUTime is the user and system time that the latest run has used.
func (p *Process) CPUTime(ctx context.Context) (time.Duration, error) { return CPUTime(ctx, p.PID()) }

// CPUTime is the user and system time that a process has used, to the kernel's tick.
func CPUTime(ctx context.Context, pid int) (time.Duration, error) {
	times, err := (&psutil.Process{Pid: int32(pid)}).TimesWithContext(ctx)
	if err != nil {
		return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
	}
	return time.Duration((times.User + times.System) * float64(time.Second)), nil
}

// Log is all that the process has printed, or the reason why that cannot be read.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// LogTail is the last n lines of Log.
func (p *Process) LogTail(n int) string {
	lines := strings.Split(strings.TrimRight(p.Log(), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
