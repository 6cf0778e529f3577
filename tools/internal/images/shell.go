package images

import (
	"fmt"
	"os"
	"path"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/clewmesh/clew/internal/bootstrap"
)

const notice = `This image holds BusyBox %s, unchanged from the package busybox-static.
It is under the GNU General Public License, version 2, and is linked with the GNU C Library, which is
under the GNU Lesser General Public License, version 2.1 or later. Their source is in the distribution's
source packages busybox and glibc; for Debian's, see https://snapshot.debian.org/package/busybox/.
`

// addShell makes a debug image of another. It can still stand in for that one, where a pod names the
// user and gives arguments, as the injector does.
func addShell(image v1.Image, shell *busybox) (v1.Image, error) {
	file, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	config := *file.Config.DeepCopy()
	// kubectl debug names no user and no command. As the proxy's user, it would bypass the mesh unawares.
	config.User = fmt.Sprintf("%[1]d:%[1]d", bootstrap.DebugUser)
	config.Entrypoint = slices.Concat([]string{"/bin/sh", "-c", `[ $# -gt 0 ] || exec sh; exec "$0" "$@"`}, config.Entrypoint)
	config.Env = []string{"PATH=" + path.Dir(file.Config.Entrypoint[0]) + ":/bin", "HOME=/tmp"}
	config.WorkingDir = "/tmp"
	config.Labels[licensesLabel] += " AND GPL-2.0-only AND LGPL-2.1-or-later"
	config.Labels["clew.busybox.version"] = shell.version
	if image, err = mutate.Config(image, config); err != nil {
		return nil, err
	}
	top, err := layer(shell.entries()...)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, top)
}

func (b *busybox) entries() []entry {
	var users, groups []byte
	for _, account := range []struct {
		name string
		id   int
	}{{"root", 0}, {"istio-proxy", bootstrap.ProxyUser}, {"debug", bootstrap.DebugUser}} {
		users = fmt.Appendf(users, "%s:x:%d:%[2]d::/tmp:/bin/sh\n", account.name, account.id)
		groups = fmt.Appendf(groups, "%s:x:%d:\n", account.name, account.id)
	}
	entries := []entry{
		regular("/bin/busybox", 0o555, b.program),
		regular("/etc/passwd", 0o444, users),
		regular("/etc/group", 0o444, groups),
		folder("/tmp", 0o1777),
		regular(copyrightFile, 0o444, b.copyright),
		regular(path.Join(path.Dir(copyrightFile), "NOTICE"), 0o444, fmt.Appendf(nil, notice, b.version)),
	}
	// The package refers to these, which only the likes of Debian have.
	for _, license := range []string{"/usr/share/common-licenses/GPL-2", "/usr/share/common-licenses/LGPL-2.1"} {
		if text, err := os.ReadFile(license); err == nil {
			entries = append(entries, regular(license, 0o444, text))
		}
	}
	for _, tool := range b.tools {
		if tool != "busybox" {
			entries = append(entries, link("/bin/"+tool, "busybox"))
		}
	}
	return entries
}
