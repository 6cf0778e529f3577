package proxy

import (
	"fmt"
	"io"
	"os"
)

// maxKeyFile leaves room for a system's whole bundle of roots.
const maxKeyFile = 1 << 20

// readKeyFile reads only a plain file of a fair size, since the Gateway or the DestinationRule that names it may
// be another team's. A pipe or a device could block for ever, and the files of /proc have no size.
func readKeyFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > maxKeyFile {
		return nil, fmt.Errorf("%q is not a plain file of 1 to %d bytes", path, maxKeyFile)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxKeyFile))
}
