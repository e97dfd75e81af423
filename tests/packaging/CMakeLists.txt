# A user's project, in one language: -DLANGUAGE=C or CXX, -DSOURCE=FILE.
cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES ${LANGUAGE})
find_package(ringlet 0.1 REQUIRED)
add_executable(user ${SOURCE})
target_link_libraries(user PRIVATE ringlet::ringlet)
