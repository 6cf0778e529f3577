// Package proxyheader reads the header of the PROXY protocol, versions 1 and 2, by which a load
// balancer names the client of a connection that it passes on.
package proxyheader

import (
	"bytes"
	"encoding/binary"
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

const (
	textSignature   = "PROXY "
	binarySignature = "\r\n\r\n\x00\r\nQUIT\n"
	maxText         = 107
	binaryHead      = len(binarySignature) + 4
)

var (
	// ErrIncomplete asks for more bytes. No header has more than 65,551.
	ErrIncomplete = errors.New("the PROXY header is incomplete")

	errAbsent    = errors.New("the connection does not open with a PROXY header")
	errMalformed = errors.New("the PROXY header is malformed")
)

// Parse reads the header at the start of b, and returns its length. The client is invalid where the
// header names none, as for a balancer's own health check.
func Parse(b []byte) (client netip.Addr, length int, err error) {
	switch {
	case couldStart(b, textSignature):
		return parseText(b)
	case couldStart(b, binarySignature):
		return parseBinary(b)
	}
	return client, 0, errAbsent
}

func couldStart(b []byte, signature string) bool {
	return strings.HasPrefix(signature, string(b[:min(len(b), len(signature))]))
}

func parseText(b []byte) (none netip.Addr, length int, err error) {
	line, _, whole := bytes.Cut(b[:min(len(b), maxText)], []byte("\r\n"))
	if !whole && len(b) < maxText {
		return none, 0, ErrIncomplete
	} else if !whole {
		return none, 0, errMalformed
	}
	fields, length := strings.Split(string(line), " ")[1:], len(line)+2
	if fields[0] == "UNKNOWN" {
		return none, length, nil
	}
	if len(fields) != 5 || fields[0] != "TCP4" && fields[0] != "TCP6" {
		return none, 0, errMalformed
	}
	var addresses [2]netip.Addr
	for i := range addresses {
		ip, badAddress := netip.ParseAddr(fields[1+i])
		_, badPort := strconv.ParseUint(fields[3+i], 10, 16)
		if addresses[i] = ip; badAddress != nil || badPort != nil || ip.Zone() != "" || ip.Is4() != (fields[0] == "TCP4") {
			return none, 0, errMalformed
		}
	}
	return addresses[0].Unmap(), length, nil
}

func parseBinary(b []byte) (none netip.Addr, length int, err error) {
	const (
		local, proxied          = 0x20, 0x21
		unspecified, tcp4, tcp6 = 0x00, 0x11, 0x21
		ports                   = 4
	)
	if len(b) < binaryHead {
		return none, 0, ErrIncomplete
	}
	command, family := b[len(binarySignature)], b[len(binarySignature)+1]
	length = binaryHead + int(binary.BigEndian.Uint16(b[binaryHead-2:]))
	size := 0
	switch {
	case command == local, command == proxied && family == unspecified:
	case command == proxied && family == tcp4 && length >= binaryHead+2*4+ports:
		size = 4
	case command == proxied && family == tcp6 && length >= binaryHead+2*16+ports:
		size = 16
	default:
		return none, 0, errMalformed
	}
	if len(b) < length {
		return none, 0, ErrIncomplete
	}
	client, _ := netip.AddrFromSlice(b[binaryHead : binaryHead+size]) // none for no bytes
	return client.Unmap(), length, nil
}
