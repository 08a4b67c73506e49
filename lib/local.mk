core_sources +=
library_sources +=
