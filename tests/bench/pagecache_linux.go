package main

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// dropFromPageCache has the next process read the file from disk, as on a new
// Node. A binary that was just linked is cached in large pieces, and a process
// that touches one byte of such a piece has all of it counted as resident.
func dropFromPageCache(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}
