//go:build !linux

package main

import "errors"

func dropFromPageCache(string) error { return errors.New("the benchmark runs on Linux only") }
