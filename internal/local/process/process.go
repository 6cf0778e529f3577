// Package process runs a user's command, and ends it together with all that it started.
package process

import (
	"bytes"
	"os"
	"os/exec"
	"sync/atomic"
	"time"
)

const (
	// grace is how long a command has to end by itself.
	grace = 3 * time.Second
	// maxLine is where a line of output is broken.
	maxLine = 64 << 10
)

// Command is a line for the shell.
type Command struct {
	Line string
	// Dir is the working directory, or "" for this process's own.
	Dir string
}

// Process is a command that has been started.
type Process struct {
	cmd     *exec.Cmd
	exited  chan struct{}
	stopped atomic.Bool
}

// Start runs a command with env added to this process's environment. It calls output with each line
// that the command prints, and exit if the command ends without being stopped.
func Start(command Command, env []string, output func(line string), exit func(*os.ProcessState)) (*Process, error) {
	p := &Process{cmd: shell(command.Line), exited: make(chan struct{})}
	lines := &lineWriter{emit: output}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = command.Dir, append(os.Environ(), env...), lines, lines
	// What the command leaves running in the background may hold its output open.
	p.cmd.WaitDelay = time.Second
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // the state says how it ended
		if lines.flush(); !p.stopped.Load() {
			exit(p.cmd.ProcessState)
		}
	}()
	return p, nil
}

// Exited is closed once the command has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop asks the command and its children to end, and kills those that do not.
func (p *Process) Stop() {
	p.stopped.Store(true)
	endTree(p.cmd.Process, p.exited)
	<-p.exited
}

type lineWriter struct {
	emit    func(string)
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		if w.partial = append(w.partial, line...); bytes.HasSuffix(line, []byte("\n")) || len(w.partial) >= maxLine {
			w.flush()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.emit(string(bytes.TrimRight(w.partial, "\r\n")))
		w.partial = w.partial[:0]
	}
}
