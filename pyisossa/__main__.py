from pyisossa._command import main

raise SystemExit(main())
