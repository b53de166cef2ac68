// Package spill provides arrays that move from the heap to disk when they are
// large, so that the kernel can page them out.
package spill

import (
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Space says where arrays go. The zero Space keeps everything on the heap.
type Space struct {
	// Dir holds the files of arrays larger than Above bytes.
	Dir   string
	Above int
}

// An Array is zeroed memory that must be freed. T must hold no pointers.
type Array[T any] struct {
	Items  []T
	mapped []byte
}

// Make returns an array of n items.
func Make[T any](space Space, n int) (Array[T], error) {
	size := n * int(unsafe.Sizeof(*new(T)))
	if space.Dir == "" || size <= space.Above {
		return Array[T]{Items: make([]T, n)}, nil
	}
	mapped, err := mapFile(space.Dir, size)
	if err != nil {
		return Array[T]{}, fmt.Errorf("spill %d bytes to disk: %w", size, err)
	}
	return Array[T]{unsafe.Slice((*T)(unsafe.Pointer(&mapped[0])), n), mapped}, nil
}

// Free releases the array and leaves it empty.
func (a *Array[T]) Free() {
	if a.mapped != nil {
		_ = unix.Munmap(a.mapped) // fails only for memory that is not mapped
	}
	*a = Array[T]{}
}

func mapFile(dir string, size int) (_ []byte, err error) {
	f, err := os.CreateTemp(dir, "spill")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := os.Remove(f.Name()); err != nil {
		return nil, err
	}
	// A hole in the file would turn a full disk into a SIGBUS.
	zeros := make([]byte, min(size, 1<<20))
	for n := 0; n < size; n += len(zeros) {
		if _, err := f.Write(zeros); err != nil {
			return nil, err
		}
	}
	return unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}
