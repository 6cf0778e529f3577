package inject

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/clewmesh/clew/internal/config"
)

func parseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New(`it must be "true" or "false"`)
	}
	return value, nil
}

func parseCount(text string) (int32, error) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("it must be a whole number from 0 to 2147483647")
	}
	return int32(count), nil
}

// parseList reads items with commas between. A blank text is an empty list.
func parseList[T any](text string, parse func(string) (T, error)) (items []T, err error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	for written := range strings.SplitSeq(text, ",") {
		item, err := parse(strings.TrimSpace(written))
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimSpace(text), 10, 16)
	switch {
	case err == nil:
		return uint16(port), nil
	case strings.IndexAny(text, "-:") > 0:
		return 0, fmt.Errorf("%.40q is not a port; ranges are not allowed, so list each port", text)
	}
	return 0, fmt.Errorf("%.40q is not a port, which is a number up to 65535", text)
}

func parsePorts(text string) ([]uint16, error) { return parseList(text, parsePort) }

// portSelection is every port, or some.
type portSelection struct {
	all   bool
	ports []uint16
}

func parsePortsOrAll(text string) (portSelection, error) {
	if text == "*" {
		return portSelection{all: true}, nil
	}
	ports, err := parsePorts(text)
	return portSelection{ports: ports}, err
}

func parseRanges(text string) ([]netip.Prefix, error) {
	return parseList(text, func(item string) (netip.Prefix, error) {
		if subnet, err := netip.ParsePrefix(item); err == nil {
			return subnet.Masked(), nil
		}
		if ip, err := netip.ParseAddr(item); err == nil && ip.Zone() == "" {
			return netip.Prefix{}, fmt.Errorf("%q is not a range of addresses; for this one alone, write %s/%d", item, ip, ip.BitLen())
		}
		return netip.Prefix{}, fmt.Errorf("%.60q is not a range of addresses, such as 10.0.0.0/8", item)
	})
}

func parseRangesOrAll(text string) ([]netip.Prefix, error) {
	if text == "*" {
		return everywhere(), nil
	}
	return parseRanges(text)
}

func everywhere() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
}

var interfaceName = regexp.MustCompile(`^[\w.-]{1,15}$`)

func parseInterfaces(text string) ([]string, error) {
	return parseList(text, func(name string) (string, error) {
		if !interfaceName.MatchString(name) {
			return "", fmt.Errorf("%.40q is not the name of an interface, which has up to 15 letters, digits, dots, dashes and underscores", name)
		}
		return name, nil
	})
}

var hugeExponent = regexp.MustCompile(`[eE][+-]?\d{3}`)

// isHuge reports whether a quantity has so many digits that Kubernetes' arithmetic could run for minutes.
func isHuge(quantity string) bool { return len(quantity) > 40 || hugeExponent.MatchString(quantity) }

func parseQuantity(text string) (*resource.Quantity, error) {
	if !isHuge(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return &quantity, nil
		}
	}
	return nil, errors.New("it must be a quantity, such as 100m of CPU or 128Mi of memory")
}

func parseImage(text string) (string, error) {
	if strings.ContainsFunc(text, unicode.IsSpace) {
		return "", errors.New("the name of an image has no spaces")
	}
	return text, nil
}

// ParseLogLevel reads Envoy's levels. As there, levels of single components may follow; they mean nothing here.
func ParseLogLevel(text string) (slog.Level, error) {
	level, _, _ := strings.Cut(text, ",")
	switch strings.ToLower(strings.TrimSpace(level)) {
	case "trace", "debug":
		return slog.LevelDebug, nil
	case "info", "":
		return slog.LevelInfo, nil
	case "warning", "warn":
		return slog.LevelWarn, nil
	case "error", "critical", "off":
		return slog.LevelError, nil
	}
	return 0, errors.New("it must be trace, debug, info, warning, error, critical or off")
}

// interceptionMode is how an app's connections get to its sidecar.
type interceptionMode string

const (
	redirectInterception    interceptionMode = "REDIRECT"
	transparentInterception interceptionMode = "TPROXY"
	noInterception          interceptionMode = "NONE"
)

func parseInterceptionMode(text string) (interceptionMode, error) {
	switch mode := interceptionMode(text); mode {
	case redirectInterception, transparentInterception, noInterception:
		return mode, nil
	}
	return "", errors.New("it must be REDIRECT, TPROXY or NONE")
}

func parseTemplate(text string) (string, error) {
	templates := slices.Compact(config.SplitList(text))
	if len(templates) != 1 || !slices.Contains([]string{sidecarTemplate, config.GatewayTemplate, config.ProxylessTemplate}, templates[0]) {
		return "", errors.New(`it must be "sidecar", "gateway" or "grpc-agent"; Clew has no other templates`)
	}
	return templates[0], nil
}
